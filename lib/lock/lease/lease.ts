import { detached } from '../../common/detached.js';
import type { ListNode } from '../../common/linked-list.js';
import { nextOnGrid } from '../../common/timer-queue.js';
import type { TimerTask } from '../../common/timer-queue.js';
import type { LockRequest } from '../waiting/acquisition.js';
import type { LockLostError } from '../lock.errors.js';
import type { LockRuntime } from '../lock.runtime.js';
import { LockAction, LockOperation } from '../store/lock.operation.js';

const RAN_OUT = 'its lease ran out before it was renewed';
const GONE = 'it was deleted, evicted or taken over in Redis';
const RENEWAL_RETRY_MS = 100;

/** The part of a lease that can be relied on: less clock drift, and a timer that fires late. */
const safePart = (lease: number) => lease * 0.99 - Math.min(lease * 0.08, 50) - 1;

/** A Cluster on Redis's defaults takes about 21 s to replace a primary, which the default lease outlasts. */
const FAILOVER_MS = 25_000;
const MIN_RENEWAL_MS = 5000;

/** A third of the lease later, or sooner. On a grid, so that locks of different ages share a batch. */
function renewalAfter(time: number, lease: number): number {
  const ms = Math.min(lease / 3, Math.max(lease - FAILOVER_MS, MIN_RENEWAL_MS));
  return nextOnGrid(time + ms * 0.9, Math.ceil(ms / 10));
}

/** One grant of a lock, with its watchdog. Re-entrant calls share it. */
export class Lease implements TimerTask {
  timerSlot: TimerTask['timerSlot'] = undefined;
  timerNode: TimerTask['timerNode'] = undefined;
  lost: LockLostError | undefined;
  /** How many of the calls that share the lease need it as a write lock. */
  writers = 0;
  private downgraded = false;
  private readonly node: ListNode<Lease>;
  /** `'lost'` still has a release to send. `'ended'` has not, and may yet learn that it was lost. */
  private state: 'held' | 'renewing' | 'lost' | 'ended' = 'held';
  /** Until then, Redis cannot have let the lease run out. */
  private validUntil: number;
  private renewAt: number;
  /** Others are kept out until then, even after the release. */
  private keepUntil: number;
  private controller: AbortController | undefined;

  constructor(
    readonly runtime: LockRuntime,
    readonly request: LockRequest,
    readonly token: string,
    readonly fence: number,
    sentAt: number,
    private readonly grantedAt: number,
  ) {
    this.validUntil = sentAt + safePart(request.options.lease);
    this.keepUntil = grantedAt + request.options.holdAtLeast;
    this.node = runtime.leases.add(this);
    this.renewAt = request.options.renew ? renewalAfter(sentAt, request.options.lease) : Infinity;
    this.arm();
  }

  /** Made on first use, because most callers never look and an AbortController is slow to make. */
  get signal(): AbortSignal {
    this.isHeld();
    this.controller ??= new AbortController();
    if (this.lost) this.controller.abort(this.lost);
    return this.controller.signal;
  }

  /** Looks at the clock, since blocking code may have kept the timer from firing. */
  isHeld(now = performance.now()): boolean {
    if (this.state === 'lost' || this.state === 'ended') return false;
    if (now >= this.validUntil) this.lose(this.request.options.renew ? RAN_OUT : 'its lease ended');
    else if (now >= this.grantedAt + this.request.options.maxHold) this.lose('it reached maxHold');
    return !this.lost;
  }

  assertHeld(): void {
    if (!this.isHeld()) throw this.lost ?? this.request.loss('it was released');
  }

  fire(now: number): void {
    // Timers fire on whole milliseconds, and a loss must not be signalled late.
    if (!this.isHeld(now + 1)) return;
    if (now >= this.renewAt) void this.renew();
    this.arm();
  }

  /** Asks Redis whether it is still held, which puts it back if Redis has just lost it. */
  verify(): void {
    if (this.isHeld()) void this.renew();
  }

  lose(reason: string): void {
    if (this.lost) return;
    const lost = (this.lost = this.request.loss(reason));
    if (this.state !== 'ended') this.stop('lost');
    detached(() => this.controller?.abort(lost));
    if (this.runtime.events.observed)
      this.runtime.events.emit('lock.lost', { ...this.report(), reason });
  }

  keepAtLeast(ms: number): void {
    this.keepUntil = Math.max(this.keepUntil, this.grantedAt + ms);
  }

  /** Makes the lease last at least `ms`, and tells Redis of a downgrade. Gives its start. */
  async change(ms: number): Promise<number> {
    this.assertHeld();
    const [held, sentAt] = await new Promise<[unknown, number]>((resolve, reject) => {
      const done = (result: unknown, sentAt: number) => resolve([result, sentAt]);
      this.sendRenewal(ms, done, reject);
    });
    // A late answer does not bring back a lock whose time was up.
    if (this.isHeld() && !held) this.lose(GONE);
    if (this.lost) throw this.lost;
    this.validUntil = Math.max(this.validUntil, sentAt + safePart(ms));
    this.arm();
    return sentAt;
  }

  async downgrade(): Promise<void> {
    this.downgraded = true;
    await this.change(0);
  }

  /** Stops looking after the lock, and leaves it as it is in Redis. */
  abandon(): void {
    if (this.runtime.events.observed) this.runtime.events.emit('lock.released', this.report());
    this.stop('ended');
  }

  /** Frees the lock in Redis, also after a loss: what is left of the lease is still this token's. */
  release(): Promise<boolean> {
    if (this.state === 'ended') return Promise.resolve(false);
    const { runtime, token, keepUntil } = this;
    const { key } = this.request;
    const now = performance.now();
    this.isHeld(now);
    this.abandon();
    if (this.request.waited) runtime.directGrants.held(key, now - this.grantedAt);
    if (runtime.closed) return Promise.resolve(!this.lost);
    return new Promise((resolve) => {
      const done = (released: unknown) => {
        // The work ended in time even if the lease ran out while the release was on its way.
        if (released !== 1 && performance.now() < this.validUntil) this.lose(GONE);
        resolve(!this.lost);
      };
      const failed = () => {
        runtime.orphans.discard(key, token, keepUntil);
        resolve(!this.lost);
      };
      const first = (released: unknown) => {
        if (typeof released === 'number' || this.lost) return done(released);
        // Redis has just lost data. If it takes the lock back, nobody else has had it.
        const keepMs = keepUntil - performance.now();
        this.sendRenewal(
          0,
          () => {},
          () => {},
        );
        runtime.store.send(LockOperation.release(key, token, keepMs, done, failed));
      };
      runtime.store.send(LockOperation.release(key, token, keepUntil - now, first, failed));
    });
  }

  /** It names the fence and what is left of the lease, from which Redis can put the lock back. */
  private sendRenewal(
    leastMs: number,
    done: LockOperation['done'],
    fail: LockOperation['fail'],
  ): void {
    const { key, options } = this.request;
    const action = this.downgraded ? LockAction.downgrade : LockAction.renew;
    const now = performance.now();
    // Redis's clock may run 1% faster than this one.
    const ms = Math.ceil(
      Math.max(leastMs, (this.validUntil - now) * 1.01, this.keepUntil - now, 1),
    );
    this.runtime.store.send(
      new LockOperation(action, key, this.token, ms, this.fence, options.replicas, done, fail),
    );
  }

  private stop(state: 'lost' | 'ended'): void {
    this.state = state;
    this.runtime.timers.clear(this);
    this.node.remove();
  }

  private async renew(): Promise<void> {
    if (this.state !== 'held') return;
    this.state = 'renewing';
    this.renewAt = Infinity;
    const { lease, renew } = this.request.options;
    try {
      const sentAt = await this.change(renew ? lease : 0);
      if (renew) this.renewAt = renewalAfter(sentAt, lease);
    } catch {
      const pause = Math.min(Math.ceil(lease / 10), RENEWAL_RETRY_MS);
      this.renewAt = nextOnGrid(performance.now(), pause);
    }
    if (this.state === 'renewing') this.state = 'held';
    this.arm();
  }

  private arm(): void {
    if (this.state === 'lost' || this.state === 'ended') return;
    const ends = Math.min(this.validUntil, this.grantedAt + this.request.options.maxHold);
    this.runtime.timers.set(this, Math.min(ends, this.renewAt));
  }

  private report() {
    return { ...this.request.label, fence: this.fence, heldMs: performance.now() - this.grantedAt };
  }
}
