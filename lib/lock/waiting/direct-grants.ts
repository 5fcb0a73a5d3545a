import type { LockStore } from '../store/lock.store.js';
import type { LockRequest } from './acquisition.js';

/** After a longer hold than this, a round trip more between two holders does not count. */
const BRIEF_MS = 100;
const MAX_KEYS = 1000;

/** A message's word that the lock is a waiter's, until `ms` after its process's last heartbeat. */
export interface DirectGrant {
  readonly fence: number;
  readonly ms: number;
}

/** An answered heartbeat. It ran after `sentAt`, and before every grant whose fence is above `mark`. */
export interface Heartbeat {
  readonly sentAt: number;
  readonly mark: number;
}

/**
 * Decides which waiters may start on the message that wakes them, without claiming the lock first.
 * Until its first renewal is answered, such a holder has only what is left of its reservation, and a
 * stall can cost it the lock. So it is only done where it pays: on keys that are held briefly.
 */
export class DirectGrants {
  /** Keys that this process last had to wait for, and then held briefly. */
  readonly briefKeys = new Set<string>();
  private doubtedAt = -Infinity;

  constructor(private readonly store: LockStore) {}

  /** Call when a lock that was waited for is released. */
  held(key: string, ms: number): void {
    if (ms > BRIEF_MS) return void this.briefKeys.delete(key);
    if (this.briefKeys.size >= MAX_KEYS) this.briefKeys.clear();
    this.briefKeys.add(key);
  }

  /** The server may be another one now, so a message for a call under way may come from the old. */
  doubt(): void {
    this.doubtedAt = performance.now();
  }

  suit({ key, options, startedAt }: LockRequest): boolean {
    if (!this.briefKeys.has(key)) return false;
    if (!options.renew || options.holdAtLeast > 0 || startedAt <= this.doubtedAt) return false;
    return this.store.grantsAlone?.(key, options.replicas) ?? false;
  }

  /** Whether the reservation is known to last for most of its time, and no longer than a lease. */
  allow(request: LockRequest, { fence, ms }: DirectGrant, { sentAt, mark }: Heartbeat): boolean {
    const fresh = fence > mark && performance.now() - sentAt < ms / 4;
    return fresh && ms <= request.options.lease && this.suit(request);
  }
}
