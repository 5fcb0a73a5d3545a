import { encodeKey, reportedKey } from '../common/keys.js';
import type { Key, ReportedKey } from '../common/keys.js';
import { startsWith } from '../common/listing.js';
import { LockTimeoutError } from '../lock/lock.errors.js';
import type { LockRuntime } from '../lock/lock.runtime.js';
import type { MemoryLockStore } from './memory-lock.store.js';

/** One request for a lock. A call that re-enters a lock makes none. */
export interface LockCall {
  /** The lock's key. */
  key: ReportedKey;
  /** Whether the caller got it. */
  outcome: 'granted' | 'busy';
}

/**
 * Watches and steers the locks of a test. A key given here also stands for every key that starts
 * with its parts, so `'stock'` covers `['stock', 42]`.
 */
export class LockTester {
  /** Every request so far, in the order of the answers. */
  readonly calls: LockCall[] = [];
  private readonly doomed = new Set<string>();

  /** @internal */
  constructor(
    private readonly store: MemoryLockStore,
    private readonly runtime: LockRuntime,
  ) {
    const { events } = runtime;
    events.on('lock.granted', ({ key }) => {
      this.calls.push({ key, outcome: 'granted' });
      const encoded = encodeKey(key, 'LockTester');
      const start = [...this.doomed].find((other) => startsWith(encoded, other));
      if (start !== undefined && this.doomed.delete(start)) this.takeAway(encoded);
    });
    events.on('lock.timeout', ({ key }) => this.calls.push({ key, outcome: 'busy' }));
    // The waiter is registered after this event, and can only leave once it is.
    events.on('lock.waiting', () => Promise.resolve().then(() => this.endWaits()));
  }

  /** The keys that the code under test holds now. */
  get held(): ReportedKey[] {
    return [...new Set(this.runtime.leases.items().map(({ request }) => request.key))].map(
      reportedKey,
    );
  }

  /**
   * Has another process hold the lock until `free`. Callers time out at once instead of after
   * their `wait`; one whose `wait` is `Infinity` queues.
   */
  makeBusy(key: Key): void {
    this.store.busy.add(encodeKey(key, 'LockTester.makeBusy'));
    this.endWaits();
  }

  /** Undoes `makeBusy` of this key, and of all that it covers. */
  free(key: Key): void {
    const start = encodeKey(key, 'LockTester.free');
    for (const busy of this.store.busy) if (startsWith(busy, start)) this.store.busy.delete(busy);
    this.advanceAll();
  }

  /** Takes the lock from its holders. If it has none, the next one loses it as its work starts. */
  lose(key: Key): void {
    const start = encodeKey(key, 'LockTester.lose');
    if (!this.takeAway(start)) this.doomed.add(start);
  }

  /** @internal */
  reset(): void {
    this.calls.length = 0;
    this.doomed.clear();
    this.store.busy.clear();
    for (const lease of this.runtime.leases.items()) lease.lose('the test reset its locks');
    for (const lock of this.store.locks.values()) lock.holders.clear();
    this.advanceAll();
  }

  private takeAway(start: string): boolean {
    const leases = this.runtime.leases
      .items()
      .filter(({ request }) => startsWith(request.key, start));
    for (const lease of leases) {
      this.store.locks.get(lease.request.key)?.holders.delete(lease.token);
      lease.lose('the test took it away');
    }
    this.advanceAll();
    return leases.length > 0;
  }

  private endWaits(): void {
    for (const waiter of this.runtime.acquisitions.items()) {
      const { key, options } = waiter.request;
      if (!waiter.request.waited || options.wait === Infinity || !this.store.isBusy(key)) continue;
      waiter.cancel(new LockTimeoutError(reportedKey(key), options.wait));
    }
  }

  private advanceAll(): void {
    for (const [key, lock] of this.store.locks) this.store.advance(key, lock);
  }
}
