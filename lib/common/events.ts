import { Injectable, Logger } from '@nestjs/common';
import type { IdempotencyCode } from './idempotency.error.js';
import type { ReportedKey } from './keys.js';

/** What every `lock.*` event has. */
export interface LockEvent {
  /** The decorator's name, or the first part of a key that has several. Safe as a metric label. */
  name: string;
  /** The lock's key. It may hold a user's id. */
  key: ReportedKey;
}

/** What every `limit.*` event has. */
export interface LimitEvent {
  /** The limit's name. Safe as a metric label. */
  name: string;
  /** Who was counted. It may be a user's id or an IP address. */
  subject: ReportedKey;
  /** What the call asked to spend. */
  cost: number;
  /** What is left of the limit. */
  remaining: number;
  /** How long the decision took. */
  durationMs: number;
  /** Why the call was decided without Redis: by `onUnavailable`, or as not enforced. */
  error?: unknown;
}

/** What every `once.*` event has. */
export interface OnceEvent {
  /** The decorator's name, or the first part of a key that has several. Safe as a metric label. */
  name: string;
  /** The record's key. It may hold a user's id. */
  key: ReportedKey;
}

/** Every event, with what its listeners get. */
export interface InterlockEventMap {
  /** A caller found the lock busy, and waits. */
  'lock.waiting': LockEvent;
  /** A caller got the lock. Re-entry is not a grant. */
  'lock.granted': LockEvent & { fence: number; waitedMs: number };
  /** The lock was still busy after `wait`. */
  'lock.timeout': LockEvent & { waitedMs: number };
  /** The wait ended in another error, such as an outage. */
  'lock.failed': LockEvent & { waitedMs: number; error: unknown };
  /** The holder let go or handed over, also after a loss. */
  'lock.released': LockEvent & { fence: number; heldMs: number };
  /** The lock ended before the work did. */
  'lock.lost': LockEvent & { fence: number; heldMs: number; reason: string };
  /** A call passed. It is emitted for each of its limits. */
  'limit.allowed': LimitEvent;
  /** A limit had no room. Unless it is `enforced`, the call passed all the same. */
  'limit.denied': LimitEvent & { retryAfterMs: number; enforced: boolean };
  /** A decision ended in an error. It is emitted for each of its limits. */
  'limit.failed': Omit<LimitEvent, 'remaining'> & { error: unknown };
  /** The work has ended. An `attempt` above 1 has followed an abandoned run. */
  'once.ran': OnceEvent & { attempt: number; durationMs: number; error?: unknown };
  /** A call got an earlier run's outcome. */
  'once.replayed': OnceEvent & { waitedMs: number };
  /** A call got an `IdempotencyError`. */
  'once.refused': OnceEvent & { waitedMs: number; code: IdempotencyCode };
  /** The work goes on, but others may take it for abandoned. */
  'once.lost': OnceEvent & { attempt: number; durationMs: number; reason: string };
  /** Another instance has had the tick, or an earlier one still runs. */
  'once.skipped': OnceEvent & { reason: 'taken' | 'overlap' };
  /** A script has ended, well or not. `durationMs` is as the caller saw it. */
  'script.finished': { name: string; durationMs: number; error?: unknown };
  /** A script passed the `slow` threshold. `durationMs` is the time spent inside Redis. */
  'script.slow': { name: string; durationMs: number };
  /** Redis became unreachable. It is emitted once for an outage. */
  'redis.outage': { reason: string };
  /** Redis answers again. */
  'redis.recovered': { downMs: number };
}

type EventType = keyof InterlockEventMap;
type Listener<T extends EventType> = (event: InterlockEventMap[T]) => unknown;

/**
 * Typed events from locks, limits, once-runs, scripts and the connection. While nothing listens, no event is
 * built.
 *
 * @example
 * events.on('lock.lost', ({ name, reason }) => Logger.warn(`Lost ${name}: ${reason}`));
 */
@Injectable()
export class InterlockEvents {
  /** Whether anything listens, to any event. @internal */
  observed = false;
  private readonly logger = new Logger('Interlock');
  private readonly listeners = new Map<EventType, readonly Listener<never>[]>();

  /** Adds a listener, and returns a function that removes it. Its errors are logged. */
  on<T extends EventType>(type: T, listener: Listener<T>): () => void {
    const own: Listener<T> = (event) => listener(event);
    this.listeners.set(type, [...(this.listeners.get(type) ?? []), own]);
    this.observed = true;
    return () => {
      const rest = this.listeners.get(type)?.filter((other) => other !== own) ?? [];
      if (rest.length > 0) this.listeners.set(type, rest);
      else this.listeners.delete(type);
      this.observed = this.listeners.size > 0;
    };
  }

  /** @internal */
  emit<T extends EventType>(type: T, event: InterlockEventMap[T]): void {
    const report = (error: unknown) => this.logger.error(`A "${type}" listener failed`, error);
    for (const listener of (this.listeners.get(type) ?? []) as Listener<T>[]) {
      try {
        const result = listener(event);
        if (result instanceof Promise) result.catch(report);
      } catch (error) {
        report(error);
      }
    }
  }
}
