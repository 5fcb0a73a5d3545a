import { UseGuards } from '@nestjs/common';
import type { WithAnyText } from '../common/checks.js';
import { ConfigurationError } from '../common/errors.js';
import { decorateMethod } from '../nest/decorated-method.js';
import type { AnyMethod, AsyncMethodDecorator, DefaultRequest } from '../nest/decorator.types.js';
import { RANK } from '../nest/layer.js';
import type { Layer } from '../nest/layer.js';
import { RateLimitGuard } from './rate-limit.guard.js';
import type {
  ArgumentLimitOptions,
  PlainLimitOptions,
  RequestLimitOptions,
} from './rate-limit.options.js';
import { declareOn } from './routes/declarations.js';
import type { Declarations } from './routes/declarations.js';
import { LimitEnforcer } from './routes/limit-enforcer.js';
import { targetOf } from './routes/rule-registry.js';

/** One layer decides all the limits on a method's call together. The guard has those on a request. */
function layerFor(method: Declarations): Layer<LimitEnforcer> {
  const { type, key, name, limits } = method;
  return {
    decorator: '@RateLimited',
    where: name,
    rank: RANK.rateLimit,
    service: LimitEnforcer,
    idle: () => targetOf(method) === 'handler' && !limits.some((each) => 'by' in Object(each)),
    prepare(enforcer) {
      // The compiler cannot refuse this one: the same decorator is right on a synchronous handler.
      const returns: unknown = Reflect.getMetadata(
        'design:returntype',
        type.prototype as object,
        key!,
      );
      if (
        targetOf(method) === 'method' &&
        [Boolean, Number, String].some((each) => each === returns)
      ) {
        throw new ConfigurationError(`@RateLimited on ${name}: the method must be async.`);
      }
      return enforcer.around(method);
    },
  };
}

/**
 * Limits a method by its arguments. It works on any method that returns a promise or an Observable.
 *
 * @example
 * @RateLimited({ limit: 5, window: '1s', by: (vendor) => vendor, wait: '30s' })
 * async sync(vendor: string) {}
 */
export function RateLimited<M extends AnyMethod = AnyMethod, D extends string = string>(
  options: WithAnyText<ArgumentLimitOptions<M>, D>,
): AsyncMethodDecorator<M>;
/**
 * Limits a handler, or all of a class's together, by something in the request.
 *
 * @example
 * @Get('search')
 * @RateLimited({ name: 'user', limit: 100, window: '1m', byRequest: (req) => req.user.id })
 * search() {}
 */
export function RateLimited<R = DefaultRequest, D extends string = string>(
  options: WithAnyText<RequestLimitOptions<R>, D>,
): MethodDecorator & ClassDecorator;
/**
 * Limits a handler or a class per client IP, or all calls of any other method together. Limits
 * stack, and a denial by one costs nothing on the others.
 *
 * @example
 * @Post('orders')
 * @RateLimited({ limit: 10, window: '1s' })
 * order() {}
 */
export function RateLimited<D extends string = string>(
  options: WithAnyText<PlainLimitOptions, D>,
): MethodDecorator & ClassDecorator;
export function RateLimited(options: unknown): MethodDecorator & ClassDecorator {
  return (target: object, key?: string | symbol, descriptor?: PropertyDescriptor): void => {
    const declarations = declareOn(target, key, descriptor);
    // Decorators are applied from the bottom up.
    if (declarations.limits.unshift(options) > 1) return;
    if (key !== undefined)
      decorateMethod('@RateLimited', [target, key, descriptor], layerFor(declarations));
    // The module runs this guard earlier. Here it fails a request that has no module behind it.
    UseGuards(RateLimitGuard)(target, key!, descriptor!);
  };
}

/**
 * Exempts a handler or a class from the limits that it inherits: all of them, or the named ones.
 * Limits written beside it still apply.
 *
 * @example
 * @SkipRateLimit()
 * @Get('health')
 * health() {}
 */
export function SkipRateLimit(
  ...names: (string | readonly string[])[]
): MethodDecorator & ClassDecorator {
  return (target: object, key?: string | symbol, descriptor?: PropertyDescriptor): void => {
    declareOn(target, key, descriptor).skips.push(names);
    // It adds no layer. But a wrapped method keeps its metadata, and so this exemption, if a
    // constructor replaces it with `this.method.bind(this)`.
    if (key !== undefined) decorateMethod('@SkipRateLimit', [target, key, descriptor]);
  };
}
