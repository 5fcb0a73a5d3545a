import { checkDuration } from '../../common/checks.js';
import { encodeKey } from '../../common/keys.js';
import type { Key } from '../../common/keys.js';
import { requestStore } from '../../common/request-store.js';
import { WaitQueue } from '../../common/wait-queue.js';
import type { Lock } from '../lock.interface.js';
import type { LockRequest } from '../waiting/acquisition.js';
import type { Lease } from './lease.js';
import { MIN_LEASE_MS, notOnQuorum, READ, WRITE } from '../lock.options.js';
import { encodeHandover } from './handover.js';

/** A locked call, as seen from the async calls that it makes. */
export interface LockScope extends Lock {
  /** The locked call around it. */
  readonly outer: LockScope | undefined;
  /** False once the call has ended. What it left running is then no longer inside it. */
  readonly active: boolean;
  /** The part of this call that holds `key` for the app that `owner` stands for. */
  holding(owner: object, key: string): LockHandle | undefined;
  /** Its locks, in the order in which the caller named them. */
  readonly locks: readonly LockHandle[];
}

export const lockContext = requestStore<LockScope | undefined>();

/** The innermost locked call that is still running. Skipping the rest lets them be collected. */
export function currentScope(): LockScope | undefined {
  let scope = lockContext.getStore();
  while (scope && !scope.active) scope = scope.outer;
  return scope;
}

/**
 * The lock of the innermost `withLock`, `withLocks` or `@Locked` call, or `undefined` outside one.
 * Where that call holds several, this has the first one's `key` and `fence`, and its `signal` and
 * `assertHeld` cover them all. Given a key, it is that one lock, of whichever call around holds it.
 *
 * @example
 * await db.update(order, { fence: currentLock()!.fence });
 * await db.credit(to, { fence: currentLock(['account', to])!.fence });
 */
export function currentLock(key?: Key): Lock | undefined {
  if (key === undefined) return currentScope();
  const encoded = encodeKey(key, 'currentLock');
  return activeHandles().findLast(({ lease }) => lease.request.key === encoded);
}

/**
 * Each lock that the running code is under: those of outer calls first, and those of one call in
 * the order in which it named them.
 *
 * @example
 * @Locked('account', { byEach: (from, to) => [from, to] })
 * async transfer(from: string, to: string) {
 *   const [debited, credited] = currentLocks();
 * }
 */
export function currentLocks(): Lock[] {
  return activeHandles();
}

function activeHandles(): LockHandle[] {
  const scopes: LockScope[] = [];
  for (let scope = currentScope(); scope; scope = scope.outer) scopes.unshift(scope);
  return scopes.flatMap(({ locks }) => locks.filter(({ active }) => active));
}

/**
 * One call's use of a lease. Calls that re-enter form a tree under the first. A handle closes when it
 * and all below it have ended: that lets its next sibling run, or at the root releases the lease.
 */
export class LockHandle implements LockScope {
  readonly fence: number;
  active = true;
  /** Itself while it is active, and each child that has not closed. */
  private open = 1;
  /** Children run one at a time, in the order in which they asked. */
  private childRuns = false;
  private children: WaitQueue<true> | undefined;
  private blocksSiblings = false;
  private ending: Promise<boolean> | undefined;

  constructor(
    readonly lease: Lease,
    private writes: boolean,
    readonly outer: LockScope | undefined,
    private readonly parent?: LockHandle,
  ) {
    this.fence = lease.fence;
    if (writes) lease.writers++;
  }

  get key() {
    return this.lease.request.label.key;
  }

  get locks(): readonly LockHandle[] {
    return [this];
  }

  get signal(): AbortSignal {
    return this.lease.signal;
  }

  holding(owner: object, key: string): LockHandle | undefined {
    const { request, runtime } = this.lease;
    return this.active && request.key === key && runtime === owner ? this : undefined;
  }

  assertHeld(): void {
    if (!this.active) throw this.lease.lost ?? this.lease.request.loss('it was released');
    this.lease.assertHeld();
  }

  /** A child for a call that asks for the same lock. Readers of a read lock run together. */
  async reenter(request: LockRequest, scoped: boolean): Promise<LockHandle> {
    const { lease } = this;
    const { permits, askedLease, holdAtLeast } = request.options;
    lease.assertHeld();
    if (permits === WRITE && lease.writers === 0) {
      const problem =
        'This call holds a read lock and asks for its write lock, which would wait for ever.';
      throw this.lease.request.misuse(`${problem} Take the write lock first.`);
    }
    const child = new LockHandle(lease, permits === WRITE, request.outer, this);
    this.open++;
    try {
      if (scoped && lease.writers > 0 && permits <= WRITE) {
        await this.waitForSiblings(request);
        child.blocksSiblings = true;
      }
      if (askedLease > lease.request.options.lease) await lease.change(askedLease);
      lease.keepAtLeast(holdAtLeast);
      lease.assertHeld();
      return child;
    } catch (error) {
      void child.release();
      throw error;
    }
  }

  release(): Promise<boolean> {
    return this.active ? this.end() : this.ending!.then(() => false);
  }

  /** Like `release`, but gives the first call's result again. */
  end(): Promise<boolean> {
    if (!this.active) return this.ending!;
    this.active = false;
    const lastWriter = this.stopWriting();
    const releasing = this.close();
    if (releasing) return (this.ending = releasing);
    // Only readers are left. If Redis cannot be told, it stays a write lock, which is safe.
    if (lastWriter) this.lease.downgrade().catch(() => {});
    return (this.ending = Promise.resolve(this.lease.isHeld()));
  }

  async extend(duration: unknown): Promise<void> {
    const ms = checkDuration(duration, 'Lock.extend', 'lease', MIN_LEASE_MS);
    this.assertHeld();
    await this.lease.change(ms);
  }

  async downgrade(): Promise<void> {
    if (this.lease.request.options.quorum) throw notOnQuorum('Lock.downgrade', 'a read lock');
    this.assertHeld();
    if (this.stopWriting()) await this.lease.downgrade();
  }

  async handOver(within: unknown = this.lease.request.options.lease): Promise<string> {
    const { lease } = this;
    const ms = checkDuration(within, 'Lock.handOver', 'within', MIN_LEASE_MS);
    this.assertAlone();
    await lease.change(ms);
    this.assertAlone();
    this.active = false;
    this.ending = Promise.resolve(true);
    lease.abandon();
    const { key, options } = lease.request;
    const { permits, weight } = options;
    const downgraded = permits === WRITE && !this.writes;
    return encodeHandover({
      key,
      token: lease.token,
      permits: downgraded ? READ : permits,
      weight,
    });
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.end();
  }

  private async waitForSiblings(request: LockRequest): Promise<void> {
    const { options, deadline } = request;
    if (!this.childRuns) return void (this.childRuns = true);
    const waiter = (this.children ??= new WaitQueue()).join();
    while (!waiter.given && !options.signal?.aborted && performance.now() < deadline) {
      await waiter.sleep(deadline - performance.now(), options.signal);
    }
    if (waiter.given) return;
    waiter.leave();
    options.signal?.throwIfAborted();
    throw request.timeout();
  }

  private assertAlone(): void {
    this.assertHeld();
    if (!this.parent && this.open === 1) return;
    throw this.lease.request.misuse('Lock.handOver: the lock is shared with a re-entrant call.');
  }

  /** True if this was the lease's last writer. */
  private stopWriting(): boolean {
    if (!this.writes) return false;
    this.writes = false;
    return --this.lease.writers === 0;
  }

  /** Gives the release of the lease, if nothing else keeps it. */
  private close(): Promise<boolean> | undefined {
    if (--this.open > 0) return undefined;
    if (!this.parent) return this.lease.release();
    if (this.blocksSiblings && !this.parent.children?.handOver(true)) this.parent.childRuns = false;
    return this.parent.close();
  }
}
