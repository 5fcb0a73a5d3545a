import type { Duration, WithAnyText } from '../common/checks.js';
import { ConfigurationError } from '../common/errors.js';
import { decorateMethod, nameOf } from '../nest/decorated-method.js';
import type {
  AnyMethod,
  AsyncMethodDecorator,
  DefaultRequest,
  Eventually,
  KeyResult,
  RequestArgs,
} from '../nest/decorator.types.js';
import { isHandler } from '../nest/internals.js';
import { RANK } from '../nest/layer.js';
import type { Layer } from '../nest/layer.js';
import { addRequestLayer } from '../nest/request.interceptor.js';
import type { Amount, OnUnavailable } from '../rate-limit/rate-limit.options.js';
import { ConcurrencyLimiter } from './concurrency-limiter.js';

/** What all forms of `@ConcurrencyLimited` take. `A` is what its functions are called with. */
export interface ConcurrencyOptions<A extends unknown[]> {
  /** Limits with one name share their permits. Without one, they belong to the method or class. */
  name?: string;
  /** How many calls may run at once. `Infinity` counts nothing. A function may give 0, which denies. */
  limit: Amount | ((...args: A) => Eventually<Amount>);
  /** Exempts a call from this limit. Default `false`. */
  skip?: boolean | ((...args: A) => Eventually<boolean>);
  /** How long a call queues for a permit before it is denied. Default 0. */
  wait?: Duration;
  /** What happens while Redis is down. Default: that of the module's `rateLimit`, `'reject'`. */
  onUnavailable?: OnUnavailable;
}

/** A cap on a method's calls: by its arguments, or for all of them together. */
export interface ArgumentConcurrencyOptions<A extends unknown[]> extends ConcurrencyOptions<A> {
  /** Gives the subject from the method's arguments. Without it, all calls count together. */
  by?: (...args: A) => Eventually<KeyResult>;
}

/** A cap on the requests of a handler or a class, by something in the request. */
export interface RequestConcurrencyOptions<R = DefaultRequest> extends ConcurrencyOptions<
  RequestArgs<R>
> {
  /** Gives the subject from the request, after the guards have run. */
  byRequest: (...args: RequestArgs<R>) => Eventually<KeyResult>;
}

const COUNT = Symbol('concurrency limits');

/**
 * Caps the requests that are in flight at once for each subject, over all instances of the app.
 *
 * @example
 * @Get('export')
 * @ConcurrencyLimited({ name: 'exports', limit: 2, byRequest: (req) => req.tenant.id })
 * async export() {}
 */
export function ConcurrencyLimited<R = DefaultRequest, D extends string = string>(
  options: WithAnyText<RequestConcurrencyOptions<R>, D>,
): ClassDecorator & MethodDecorator;
/**
 * Caps the calls of a method that are in flight at once for each subject.
 *
 * @example
 * @ConcurrencyLimited({ limit: 4, by: (vendor) => vendor, wait: '30s' })
 * async sync(vendor: string) {}
 */
export function ConcurrencyLimited<M extends AnyMethod = AnyMethod, D extends string = string>(
  options: WithAnyText<ArgumentConcurrencyOptions<Parameters<M>>, D>,
): ClassDecorator & AsyncMethodDecorator<M>;
export function ConcurrencyLimited(options: object): ClassDecorator & MethodDecorator {
  return (target: object, key?: string | symbol, descriptor?: PropertyDescriptor) => {
    const where = nameOf(target, key);
    const position = ((Reflect.getOwnMetadata(COUNT, target, key!) as number | undefined) ?? 0) + 1;
    Reflect.defineMetadata(COUNT, position, target, key!);
    const has = (option: string) => option in Object(options);
    const layer: Layer<ConcurrencyLimiter> = {
      decorator: '@ConcurrencyLimited',
      where,
      rank: RANK.concurrency,
      service: ConcurrencyLimiter,
      waits: true,
      documentation: () => ({
        errors: [
          {
            status: 429,
            code: 'RATE_LIMITED',
            meaning: 'Too many calls are in flight.',
            retryAfter: true,
          },
        ],
      }),
      prepare(limiter) {
        const label = `@ConcurrencyLimited on ${where}`;
        if (key === undefined && has('by')) {
          throw new ConfigurationError(
            `${label}: "by" is for methods. On a class, use "byRequest".`,
          );
        }
        if (key !== undefined && has('byRequest') && !isHandler(Reflect.get(target, key))) {
          throw new ConfigurationError(
            `${label}: "byRequest" needs a route, resolver or message handler. Use "by" here.`,
          );
        }
        return limiter.around(options, label, position === 1 ? where : `${where}/${position}`);
      },
    };
    if (key === undefined || has('byRequest')) addRequestLayer([target, key, descriptor], layer);
    else decorateMethod(layer.decorator, [target, key, descriptor], layer);
  };
}
