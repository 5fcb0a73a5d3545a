import type { Observable } from 'rxjs';
import type { WithAnyText } from '../../common/checks.js';
import { ConfigurationError } from '../../common/errors.js';
import { decorateMethod, nameOf } from '../../nest/decorated-method.js';
import type {
  AnyMethod,
  AsyncMethodDecorator,
  DefaultRequest,
} from '../../nest/decorator.types.js';
import { transportsOf } from '../../nest/internals.js';
import { RANK } from '../../nest/layer.js';
import type { Layer } from '../../nest/layer.js';
import { addRequestLayer } from '../../nest/request.interceptor.js';
import { Flights } from '../flights.js';
import type { Jsonified } from '../outcome.js';
import { IdempotentMethod } from './idempotent-method.js';
import { checkIdempotent } from './idempotent.options.js';
import type {
  AnyIdempotentOptions,
  IdempotentOptions,
  RequestIdempotentOptions,
} from './idempotent.options.js';
import { documentationOf } from './idempotent.documentation.js';
import { namedByDefault } from './record-names.js';

/** A replay gives the result as JSON has it, so the method's type must allow for that. */
type Replayable<R> = 0 extends 1 & R
  ? unknown
  : [R] extends [Observable<unknown>]
    ? unknown
    : [Jsonified<R>] extends [R]
      ? unknown
      : 'the result must be JSON: it is replayed without its dates and classes';

/** Like `AsyncMethodDecorator`, for a method whose result is stored as JSON. */
export type JsonMethodDecorator<M extends AnyMethod> = ((
  target: object,
  key: string | symbol,
  descriptor: Parameters<AsyncMethodDecorator<M>>[2] & Replayable<Awaited<ReturnType<M>>>,
) => void) &
  (0 extends 1 & ReturnType<M> ? MethodDecorator : unknown);

/**
 * Runs a route or resolver once for each `Idempotency-Key`, and replays its answer to every repeat.
 *
 * @example
 * @Post('charges')
 * @Idempotent({ scope: (request) => request.user.id })
 * async charge(@Body() body: { cents: number }) {}
 */
export function Idempotent<R = DefaultRequest, D extends string = string>(
  options: WithAnyText<RequestIdempotentOptions<R>, D> & { by?: never },
): MethodDecorator;
/**
 * Runs a route, resolver or gateway handler once for each key that its arguments give.
 *
 * @example
 * @Post('webhooks')
 * @Idempotent({ by: (event) => event.id, scope: false })
 * async receive(@Body() event: { id: string }) {}
 */
export function Idempotent<
  M extends AnyMethod = AnyMethod,
  R = DefaultRequest,
  D extends string = string,
>(
  options: WithAnyText<Omit<IdempotentOptions<Parameters<M>>, 'scope'>, D> &
    Pick<RequestIdempotentOptions<R>, 'scope'>,
): AsyncMethodDecorator<M>;
/**
 * Runs a method or message handler once for each key that its arguments give, and gives every repeat
 * the first result.
 *
 * @example
 * @Idempotent({ by: (event) => event.id })
 * async onPaid(event: { id: string }) {}
 */
export function Idempotent<M extends AnyMethod = AnyMethod, D extends string = string>(
  options: WithAnyText<IdempotentOptions<Parameters<M>>, D>,
): JsonMethodDecorator<M>;
export function Idempotent(options: object = {}): MethodDecorator {
  const given = options as AnyIdempotentOptions;
  return (target, key, descriptor) => {
    const where = nameOf(target, key);
    const methods = new WeakMap<Flights, IdempotentMethod>();
    const methodFor = (flights: Flights) => {
      if (methods.has(flights)) return methods.get(flights)!;
      const transports = transportsOf(Reflect.get(target, key));
      const settings = checkIdempotent(given, transports, flights.runs.defaults, where);
      methods.set(flights, new IdempotentMethod(flights, settings, key, where));
      return methods.get(flights)!;
    };
    const layer = (rank: number, around: `around${'Request' | 'Method' | 'Work'}`) =>
      ({
        decorator: '@Idempotent',
        where,
        rank,
        service: Flights,
        optional: true,
        prepare: (flights) => methodFor(flights)[around],
      }) satisfies Layer<Flights>;
    const at: Parameters<typeof decorateMethod>[1] = [target, key, descriptor];
    const method = decorateMethod('@Idempotent', at, layer(RANK.start, 'aroundWork'));
    if (method.layers.some(({ rank }) => rank === RANK.once))
      throw new ConfigurationError(`${where}: a method takes one @Idempotent or @OncePerTick.`);
    const documentation = () => documentationOf(given);
    method.decorate(descriptor, { ...layer(RANK.once, 'aroundMethod'), documentation });
    if (given?.name === undefined) namedByDefault.add(method);
    if (given?.scope !== undefined) addRequestLayer(at, layer(RANK.once, 'aroundRequest'));
  };
}
