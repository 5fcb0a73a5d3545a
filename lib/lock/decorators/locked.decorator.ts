import type { Observable, ObservedValueOf } from 'rxjs';
import type { WithAnyText } from '../../common/checks.js';
import { ConfigurationError } from '../../common/errors.js';
import { decorateMethod, nameOf } from '../../nest/decorated-method.js';
import type {
  AnyMethod,
  AsyncMethodDecorator,
  DefaultRequest,
  Eventually,
  KeyResult,
  RequestArgs,
} from '../../nest/decorator.types.js';
import { RANK } from '../../nest/layer.js';
import type { Layer } from '../../nest/layer.js';
import { addRequestLayer } from '../../nest/request.interceptor.js';
import type { LockOptions } from '../lock.options.js';
import { Locker } from '../locker.js';
import { lockAround } from './lock.layer.js';
import type { AnyLockedOptions } from './lock.layer.js';

/** What can stand for the result `R` of a method. `'skip'` gives `undefined`, or an empty stream. */
export type OnBusy<A extends unknown[], R> = [R] extends [Observable<unknown>]
  ? 'skip' | ((...args: A) => Eventually<R | ObservedValueOf<R>>)
  : (undefined extends R ? 'skip' : never) | ((...args: A) => Eventually<R>);

/** The options of `@Locked` on a method that takes `A` and returns `R`. */
export interface LockedOptions<A extends unknown[] = unknown[], R = unknown> extends LockOptions {
  /** Gives the rest of the key from the method's arguments. Without it, all calls share a lock. */
  by?: (...args: A) => Eventually<KeyResult>;
  /** Gives the rest of several keys, which are locked in an order that cannot deadlock. */
  byEach?: (...args: A) => Eventually<readonly KeyResult[]>;
  /** What a call that is still busy after `wait` gives. Default `'throw'`: a `LockTimeoutError`. */
  onBusy?: 'throw' | OnBusy<A, Awaited<R>>;
}

/** The options of `@Locked` for a key that comes from a request of type `R`. */
export interface RequestLockedOptions<R = DefaultRequest> extends LockOptions {
  /** Gives the rest of the key, after the guards have run. */
  byRequest: (...args: RequestArgs<R>) => Eventually<KeyResult>;
  /** What a request that is still busy after `wait` gets. Default `'throw'`: a 409. */
  onBusy?: 'throw' | 'skip' | ((...args: RequestArgs<R>) => unknown);
}

/**
 * Runs a route, resolver or message handler under a lock whose key comes from the request.
 *
 * @example
 * @Post('cart')
 * @Locked('cart', { byRequest: (request) => request.user.id })
 * async addToCart() {}
 */
export function Locked<R = DefaultRequest, D extends string = string>(
  name: string,
  options: WithAnyText<RequestLockedOptions<R>, D>,
): ClassDecorator & MethodDecorator;
/**
 * Runs a method under a distributed lock whose key starts with `name`. It works on any method that
 * is async or returns an Observable, and wraps all other method decorators whatever their order.
 * On a controller, resolver or gateway class, it locks each handler.
 *
 * Put it on the method that begins a database transaction. A method that joins its caller's
 * transaction is unlocked before that commits.
 *
 * @example
 * @Locked('stock', { by: (sku) => sku })
 * async reserve(sku: string) {}
 */
export function Locked<M extends AnyMethod = AnyMethod, D extends string = string>(
  name: string,
  options?: WithAnyText<LockedOptions<Parameters<M>, ReturnType<M>>, D>,
): ClassDecorator & AsyncMethodDecorator<M>;
export function Locked(name: string, options: object = {}): ClassDecorator & MethodDecorator {
  const given = options as AnyLockedOptions;
  return (target: object, key?: string | symbol, descriptor?: PropertyDescriptor) => {
    const where = nameOf(target, key);
    const layer: Layer<Locker> = {
      decorator: '@Locked',
      where,
      rank: RANK.lock,
      service: Locker,
      waits: true,
      documentation() {
        const throws = (given.onBusy ?? 'throw') === 'throw' && given.wait !== Infinity;
        const busy = { status: 409, code: 'LOCK_TIMEOUT', meaning: 'A lock stayed busy.' };
        return { errors: throws ? [{ ...busy, retryAfter: true }] : [] };
      },
      prepare(locker) {
        if (key !== undefined || !(given?.by ?? given?.byEach))
          return lockAround(locker, name, given, where);
        const option = given.by ? 'by' : 'byEach';
        throw new ConfigurationError(
          `${where}: "${option}" is for methods. On a class, use "byRequest".`,
        );
      },
    };
    if (key === undefined || given?.byRequest) addRequestLayer([target, key, descriptor], layer);
    else decorateMethod('@Locked', [target, key, descriptor], layer);
  };
}
