import type { LockStore } from '../store/lock.store.js';
import type { LockRequest } from './acquisition.js';

/** After a longer hold than this, a round trip more between two holders does not count. */
const BRIEF_MS = 100;
const MAX_KEYS = 1000;
/** The heir counts its lease from its last heartbeat, which must cost it only a small part. */
const MAX_HEARTBEAT_AGE_MS = 200;
const MIN_LEASE_MS = 10 * MAX_HEARTBEAT_AGE_MS;

/** An answered heartbeat. It ran after `sentAt`, and before every grant whose fence is above `mark`. */
export interface Heartbeat {
  readonly sentAt: number;
  readonly mark: number;
}

/**
 * Decides which waiters claim the lock while the holder before them is still at work, and then start
 * on the message that grants it. A claim stands only for a moment, so it is for keys that are held briefly.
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
    if (!this.briefKeys.has(key) || options.lease < MIN_LEASE_MS) return false;
    if (!options.renew || options.holdAtLeast > 0 || startedAt <= this.doubtedAt) return false;
    return this.store.grantsAlone?.(key, options.replicas) ?? false;
  }

  /** Whether the grant with this fence is known to be newer than a recent heartbeat. */
  allow(request: LockRequest, fence: number, { sentAt, mark }: Heartbeat): boolean {
    const fresh = fence > mark && performance.now() - sentAt < MAX_HEARTBEAT_AGE_MS;
    return fresh && this.suit(request);
  }
}
