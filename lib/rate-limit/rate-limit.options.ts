import type { Duration } from '../common/checks.js';
import type { Key } from '../common/keys.js';
import type {
  AnyMethod,
  DefaultRequest,
  Eventually,
  KeyResult,
  RequestArgs,
} from '../nest/decorator.types.js';
import type { RedisSource } from '../redis/connection/clients.js';

/** How a limit counts. */
export type RateLimitAlgorithm = 'sliding-window' | 'token-bucket' | 'fixed-window';

/** What a limit does while Redis is unavailable: fail with 503, let pass, or count per process. */
export type OnUnavailable = 'reject' | 'allow' | 'local';

/** A window that ends on a boundary of a time zone's calendar. Weeks start on Monday. */
export interface CalendarWindow {
  /** The unit at whose end the count is freed. */
  calendar: 'hour' | 'day' | 'week' | 'month';
  /** An IANA name, such as `'Asia/Tokyo'`. Default `'UTC'`. */
  timeZone?: string;
}

/** A limit or a cost. */
export type Amount = number | bigint;

/**
 * A limit, for `RateLimitService`. Its name, algorithm and window identify the count.
 *
 * @example
 * const sms: RateLimitPolicy = { name: 'sms', limit: 5, window: '1h' };
 */
export interface RateLimitPolicy {
  /** Names the count, in Redis and in events. Up to 200 characters. */
  name: string;
  /** How much may be spent per `window`. Changing it keeps the count. `Infinity` counts nothing. */
  limit: Amount;
  /** The span in which `limit` holds: from 1 ms to 10 years, or a unit of the calendar. */
  window: Duration | CalendarWindow;
  /** How the limit counts. Default `'sliding-window'`. A calendar window takes none. */
  algorithm?: RateLimitAlgorithm;
  /** How many tokens a token bucket holds. Default `limit`. */
  burst?: Amount;
  /** What one call spends. Default 1. */
  cost?: Amount;
  /** After a denial, deny everything for this long. By default there is no penalty. */
  blockFor?: Duration;
  /** What happens while Redis is down. Default: the module's, which is `'reject'`. */
  onUnavailable?: OnUnavailable;
  /** `false` counts and reports denials as events, but lets every call pass. Default `true`. */
  enforce?: boolean;
}

/** One limit's share of `consumeAll`. */
export interface RateLimitItem {
  /** The limit. */
  policy: RateLimitPolicy;
  /** Who is counted. */
  subject: Key;
  /** What the call spends of this limit. Default: the policy's `cost`. */
  cost?: Amount;
}

/** The options of `RateLimitService.take`. */
export interface TakeOptions {
  /** What the call spends. Default: the policy's `cost`. */
  cost?: Amount;
  /** How long to wait for capacity. Default `Infinity`. */
  wait?: Duration;
  /** Cancels the wait. */
  signal?: AbortSignal;
}

/** How a limited call ended: with a `status` on HTTP, and otherwise a `result` or an `error`. */
export interface RateLimitOutcome {
  /** The response's status, on HTTP. */
  status?: number;
  /** What the method returned. */
  result?: unknown;
  /** What the method threw. */
  error?: unknown;
}

/** What all forms of `@RateLimited` take. `A` is what its functions are called with. */
interface Common<A extends unknown[]> extends Omit<
  RateLimitPolicy,
  'name' | 'limit' | 'window' | 'cost' | 'enforce'
> {
  /** Limits with one name share a count. Without one, it belongs to the method or class. */
  name?: string;
  /** How much may be spent per `window`. A function may give 0, which denies. */
  limit: Amount | ((...args: A) => Eventually<Amount>);
  /** The span in which `limit` holds. Each window that a function gives has a count of its own. */
  window:
    Duration | CalendarWindow | ((...args: A) => Eventually<number | string | CalendarWindow>);
  /** What one call spends, or an estimate that `settleCost` corrects. Default 1. */
  cost?: Amount | ((...args: A) => Eventually<Amount>);
  /** `false` counts and reports denials as events, but lets every call pass. Default `true`. */
  enforce?: boolean | ((...args: A) => Eventually<boolean>);
  /** Exempts a call from this limit. Default `false`. */
  skip?: boolean | ((...args: A) => Eventually<boolean>);
  /** Which calls stay counted. The others are refunded when they end. Default `'all'`. */
  count?: 'all' | 'failures' | 'successes';
  /** Tells failures apart, for `count`. Default: a status of 400 or more, and off HTTP an error. */
  isFailure?: (outcome: RateLimitOutcome) => Eventually<boolean>;
  /** How long a call waits for capacity before it is denied. Default 0; for an event, `'5m'`. */
  wait?: Duration;
}

/** When a request's limit is decided: before all of its guards, or after them. */
export type RateLimitStage = 'before-guards' | 'after-guards';

/** A limit on a method, counted by its arguments. */
export interface ArgumentLimitOptions<M extends AnyMethod> extends Common<Parameters<M>> {
  /** Gives the subject from the method's arguments. */
  by: (...args: Parameters<M>) => Eventually<KeyResult>;
}

/** A limit on a handler, a class or the whole app, counted by something in the request. */
export interface RequestLimitOptions<R = DefaultRequest> extends Common<RequestArgs<R>> {
  /** Gives the subject from the request. */
  byRequest: (...args: RequestArgs<R>) => Eventually<KeyResult>;
  /**
   * When it is decided. Default `'after-guards'`, or `'before-guards'` with `count: 'failures'`.
   */
  stage?: RateLimitStage;
}

/**
 * A limit with no key function: per client IP where there is one, and else for all calls together.
 * Its functions get `(request, context)` on a handler, and the arguments on any other method.
 */
export interface PlainLimitOptions extends Common<Parameters<AnyMethod>> {
  /** When it is decided. Default `'before-guards'`. */
  stage?: RateLimitStage;
}

/** Which headers tell clients about their limits. */
export type RateLimitHeaders = 'x-ratelimit' | 'draft-10' | false;

/** A limit on many handlers: all of the app's, or of one module's. */
export type SharedLimitOptions = PlainLimitOptions &
  Partial<Pick<RequestLimitOptions, 'byRequest'>>;

/** The `rateLimit` section of the module's options. */
export interface RateLimitModuleOptions {
  /** Limits on every handler of the app. */
  global?: readonly SharedLimitOptions[];
  /** Keeps the counts on another server than the module's `redis`. */
  redis?: RedisSource;
  /** What limits do while Redis is down. Default `'reject'`. */
  onUnavailable?: OnUnavailable;
  /** Which headers tell clients about their limits. Default `'x-ratelimit'`. */
  headers?: RateLimitHeaders;
}
