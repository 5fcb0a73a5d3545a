import { InterlockError } from '../common/errors.js';

/** A limit denied the call, or `take` ran out of time. */
export class RateLimitedError extends InterlockError {
  /** When a retry can pass. `Infinity` if the cost is more than the limit ever allows. */
  override readonly retryAfterMs: number;

  /** Throw one yourself to answer a denial of `consume` with a 429 and `Retry-After`. */
  constructor(
    /** The limit's name, or else the class and method that declare it. */
    readonly limitName: string,
    retryAfterMs: number,
  ) {
    const advice =
      retryAfterMs === Infinity ? 'The cost can never fit' : `Retry in ${retryAfterMs} ms`;
    const detail = `The rate limit "${limitName}" is exceeded. ${advice}.`;
    super('RATE_LIMITED', { status: 429, message: 'Too many requests', detail });
    this.retryAfterMs = retryAfterMs;
  }
}
