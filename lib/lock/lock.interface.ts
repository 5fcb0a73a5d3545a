import type { AnyText } from '../common/checks.js';
import type { Key, ReportedKey } from '../common/keys.js';

/** A held lock. `await using` releases it at the end of the block. */
export interface Lock extends AsyncDisposable {
  /** The key's parts joined by `:`, or their list if one needs escapes. It can be passed back. */
  readonly key: ReportedKey;
  /** Grows with every grant of the key. Have your database refuse writes with a smaller one. */
  readonly fence: number;
  /** Aborts, with a `LockLostError`, before the lease can have run out in Redis. */
  readonly signal: AbortSignal;
  /** Throws a `LockLostError` unless the lock is known to be held. No round trip. */
  assertHeld(): void;
  /** Gives the lock up. False if it was no longer held. Never rejects. */
  release(): Promise<boolean>;
  /** Makes the lock last at least this long from now. */
  extend<D extends string = never>(lease: AnyText<D>): Promise<void>;
  /** Turns a write lock into a read lock, with no gap in which a writer could get in. */
  downgrade(): Promise<void>;
  /**
   * Leaves the lock held, and gives a token with which any process can adopt it, once.
   * @param within How long it waits to be adopted, at least. One lease by default.
   */
  handOver<D extends string = never>(within?: AnyText<D>): Promise<string>;
}

/** One holder of a lock. */
export interface LockOwner {
  /** The `instance` option of its app, or `process` and an id if Redis does not have that. */
  instance: string;
  /** When it was granted the lock, on Redis's clock. */
  since: Date;
  /** The fence of its grant. */
  fence: number;
}

/** The options of `LockService.list`. */
export interface LockListOptions {
  /** Lists only keys that start with these whole parts: `'stock'` has `stock:42`, not `stockpile`. */
  prefix?: Key;
  /** Lists only keys that have this text. */
  search?: string;
}

/** A lock's state, as `LockService.inspect` found it. */
export interface LockInfo {
  /** The lock's key. It can be passed back. */
  key: ReportedKey;
  /** Whether anyone holds it. */
  held: boolean;
  /** How it is held, or `null` when it is free. */
  mode: 'write' | 'read' | 'semaphore' | null;
  /** How many hold it. */
  holders: number;
  /** The holders, or 1,000 of them, oldest first. */
  owners: LockOwner[];
  /** The time until the last holder's lease ends. */
  ttlMs: number;
  /** The length of the queue. */
  waiting: number;
  /** The fence of the latest grant, while the lock is held. */
  fence?: number;
  /** A semaphore's size. */
  permits?: number;
  /** How many of a semaphore's permits are taken. */
  permitsUsed?: number;
}
