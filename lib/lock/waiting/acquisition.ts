import { onAbort } from '../../common/abort.js';
import { ConfigurationError, RedisUnavailableError, ShutdownError } from '../../common/errors.js';
import { reportedKey } from '../../common/keys.js';
import type { ListNode } from '../../common/linked-list.js';
import type { TimerTask } from '../../common/timer-queue.js';
import { Lease } from '../lease/lease.js';
import type { LockHandle, LockScope } from '../lease/lock-handle.js';
import { LockLostError, LockTimeoutError } from '../lock.errors.js';
import { WRITE } from '../lock.options.js';
import type { ResolvedLockOptions } from '../lock.options.js';
import type { LockRuntime } from '../lock.runtime.js';
import {
  LockAction,
  BUSY,
  DO_NOT_QUEUE,
  LockOperation,
  NEW_TICKET,
  OTHER_KIND,
} from '../store/lock.operation.js';
import type { Deferred, LockResult } from '../store/lock.operation.js';
import type { Heartbeat } from './direct-grants.js';

/** How often a grant that arrives with most of its lease spent is asked for afresh. */
const MAX_REFRESHES = 2;
/** How long a call may go on after a pause that has used up its `wait`. */
const AFTER_PAUSE_MS = 100;
const SELF_WAIT_WARNING_MS = 2000;
const SELF_WAIT =
  'It was asked for inside a call that holds it. If that call awaits this one, set "reentrant: true" on the outer call.';

/**
 * What a caller wants. Times are of `performance.now()`. A class, because after many long-held locks
 * V8 would allocate an object literal straight in the old heap, which halves the speed of short ones.
 */
export class LockRequest {
  /** When to stop waiting. */
  deadline: number;
  /** A call around this one that holds the lock and does not share it. */
  holderAround: LockHandle | undefined = undefined;
  /** It has found the lock busy. Until it ends, it counts against `maxWaiters`. */
  waited = false;

  constructor(
    readonly key: string,
    /** The decorator's name. */
    readonly name: string | undefined,
    readonly options: ResolvedLockOptions,
    /** The locked call from which this one is made. */
    readonly outer: LockScope | undefined,
    /** For a lock that was handed over: the token of the holder whose place to take. */
    readonly adopts: string | undefined,
    readonly startedAt = performance.now(),
  ) {
    this.deadline = startedAt + options.wait;
  }

  /** What every event starts with. A key of one part may be an id, so it never serves as the name. */
  get label() {
    const { key, name } = this;
    return { name: name ?? /^([^:]+):/.exec(key)?.[1] ?? 'unnamed', key: reportedKey(key) };
  }

  loss(reason: string): LockLostError {
    return new LockLostError(reportedKey(this.key), reason);
  }

  misuse(problem: string): ConfigurationError {
    return new ConfigurationError(problem, { detail: `Its key is "${this.key}".` });
  }

  timeout(hint = this.holderAround?.active ? SELF_WAIT : undefined): LockTimeoutError {
    return new LockTimeoutError(reportedKey(this.key), performance.now() - this.startedAt, hint);
  }
}

/** Carries one request to the store, from the first ask until it is granted or given up. */
export class Acquisition implements TimerTask {
  timerSlot: TimerTask['timerSlot'] = undefined;
  timerNode: TimerTask['timerNode'] = undefined;
  readonly token: string;
  private readonly node: ListNode<Acquisition>;
  /**
   * `'asking'`: an operation is under way. `'idle'`: it waits for a message or a timer. `'behind'`:
   * it waits for another caller in this process, since only one for each key contends for a quorum.
   */
  private state: 'idle' | 'asking' | 'behind' | 'ended' = 'idle';
  private linedUpAt: number | undefined = undefined;
  /** Its place in Redis's queue, or 0. */
  ticket = 0;
  private refreshes = 0;
  /** The messages that said that the lock is reserved for it, and that no later answer has refuted. */
  private wakeUps = 0;
  /** A message said that the lock was taken from it, perhaps after a grant that is still on its way. */
  revoked = false;
  private stopWatching: (() => void) | undefined;
  private warning: TimerTask | undefined;
  private stopListening: (() => void) | undefined;

  constructor(
    private readonly runtime: LockRuntime,
    readonly request: LockRequest,
    private readonly resolve: (lease: Lease) => void,
    private readonly reject: (error: unknown) => void,
  ) {
    this.token = this.newToken();
    this.node = runtime.acquisitions.add(this);
    const { signal } = request.options;
    if (signal) this.stopListening = onAbort(signal, () => this.cancel(signal.reason));
  }

  start(): void {
    const { runtime, request } = this;
    const { maxWaiters, quorum, wait } = request.options;
    if (runtime.waiting >= maxWaiters && runtime.waiters.has(request.key)) return this.refuse();
    if (!quorum || wait === 0 || request.adopts !== undefined) return this.ask();
    this.linedUpAt = performance.now();
    if (runtime.waiters.lineUp(this)) return this.ask();
    this.state = 'behind';
    if (this.beginWaiting()) runtime.timers.set(this, request.deadline + 1);
  }

  /** It is now the first in its process's line. */
  takeTurn(): void {
    if (this.state !== 'behind') return;
    this.state = 'idle';
    this.ask();
  }

  /** Takes the lock if it is free or reserved for this token, and otherwise proves it alive. */
  ask(woken = false): void {
    if (woken) this.wakeUps++;
    if (this.state !== 'idle') return;
    this.state = 'asking';
    const { key, options, adopts } = this.request;
    const action = adopts === undefined ? LockAction.acquire : LockAction.adopt;
    const extra = adopts ?? (this.ticket || (options.wait > 0 ? NEW_TICKET : DO_NOT_QUEUE));
    const ms = Math.max(options.lease, options.holdAtLeast);
    const heeded = this.wakeUps;
    const done = (result: LockResult, sentAt: number) => this.answered(result, sentAt, heeded);
    const failed = (error: Error) => this.failed(error);
    this.send(
      new LockOperation(action, key, this.token, ms, extra, options.replicas, done, failed),
    );
  }

  /** A message says that the lock is reserved for it or, with a fence, granted. */
  wake(fence: number | undefined, last: Heartbeat | undefined): void {
    const { runtime, request, token } = this;
    const ready = fence && last && this.state === 'idle' && !this.revoked;
    if (!ready || !runtime.directGrants.allow(request, fence, last)) return this.ask(true);
    this.end();
    const now = performance.now();
    const lease = new Lease(runtime, request, token, fence, last.sentAt, now);
    // The store learns the fence from the renewal, and keeps later ones above it if Redis loses its data.
    lease.verify();
    this.resolve(lease);
  }

  /** The deadline has come, or for one that is in no queue the end of the pause. */
  fire(): void {
    if (this.state === 'asking') return;
    if (this.ticket || this.state === 'behind') return this.leaveQueue();
    this.ask();
  }

  cancel(reason: unknown): void {
    if (this.ticket && this.state === 'idle') this.discard();
    if (this.end()) this.reject(reason);
  }

  /** @param heeded The wake-ups that had come when it asked. */
  private answered(result: LockResult, sentAt: number, heeded: number): void {
    if (this.state === 'ended') return result === BUSY ? undefined : this.discard();
    this.state = 'idle';
    if (typeof result !== 'number') return this.deferred(result as Deferred, sentAt, heeded);
    if (result > 0) return this.granted(result, sentAt);
    const { request } = this;
    if (result === OTHER_KIND) {
      const problem = `A lock is in use both with and without "permits". All callers must agree.`;
      this.cancel(request.misuse(problem));
    } else if (request.adopts !== undefined) {
      this.cancel(request.loss('it expired or was adopted before this adoption'));
    } else this.cancel(request.timeout());
  }

  private granted(fence: number, sentAt: number): void {
    const now = performance.now();
    const spent = now - sentAt > this.request.options.lease / 2;
    // Asking again would take an adopted lock afresh if it had expired, and on a quorum would queue.
    const repeatable = this.request.adopts === undefined && !this.request.options.quorum;
    if (spent && repeatable && this.refreshes++ < MAX_REFRESHES) return this.ask();
    this.end();
    if (this.ticket && this.wakeUps === 0) {
      this.runtime.store.wakeUps?.missed();
      this.runtime.waiters.heartbeat(this.request.key);
    }
    const lease = new Lease(this.runtime, this.request, this.token, fence, sentAt, now);
    if (this.revoked) lease.verify();
    if (lease.isHeld(now)) return this.resolve(lease);
    void lease.release();
    this.reject(lease.lost);
  }

  private deferred(answer: Deferred, sentAt: number, heeded: number): void {
    const [ticket, nextMs, rejoined, paused, mark] = answer;
    const { request } = this;
    const { waiters, timers } = this.runtime;
    // The lock may well be free, so even a call that does not wait sits the pause out.
    const pauseEnd = performance.now() + nextMs;
    if (paused) request.deadline = Math.max(request.deadline, pauseEnd + AFTER_PAUSE_MS);
    if (!ticket) return timers.set(this, pauseEnd + 2);
    const first = !this.ticket;
    this.ticket = ticket;
    if (!this.beginWaiting()) return;
    this.wakeUps -= heeded;
    const late = performance.now() >= request.deadline;
    // A wake-up that came while this answer was on its way is newer than the answer. Past the deadline,
    // only one is followed up.
    if (this.wakeUps > 0 && !(late && heeded > 0)) return this.ask();
    if (late) return this.leaveQueue();
    timers.set(this, this.request.deadline + 1);
    waiters.add(this, nextMs, mark ? { sentAt, mark } : undefined);
    if (rejoined && !first) waiters.askOthers(this);
  }

  /** False if it may not wait, and has ended. */
  private beginWaiting(): boolean {
    const { runtime, request } = this;
    if (request.waited) return true;
    const hangUp = request.options.client?.hangUp();
    if (hangUp?.aborted) this.cancel(hangUp.reason);
    else if (performance.now() >= runtime.graceEndsAt) this.cancel(new ShutdownError());
    else if (runtime.waiting >= request.options.maxWaiters) this.refuse();
    else {
      request.waited = true;
      runtime.waiting++;
      this.stopWatching = hangUp && onAbort(hangUp, () => this.cancel(hangUp.reason));
      if (request.holderAround) this.planWarning(request.holderAround);
      if (runtime.events.observed) runtime.events.emit('lock.waiting', request.label);
    }
    return this.state !== 'ended';
  }

  private refuse(): void {
    const { request } = this;
    const calls = `${request.options.maxWaiters} calls of this process`;
    this.cancel(request.timeout(`${calls} already wait for locks (lock.maxWaiters).`));
  }

  private planWarning(holder: LockHandle): void {
    const { key, startedAt } = this.request;
    const line = `The lock ${JSON.stringify(key)} has been awaited for 2 s. ${SELF_WAIT}`;
    this.warning = {
      fire: () => holder.active && this.runtime.warn(this.request.label.name, line),
    };
    this.runtime.timers.set(this.warning, startedAt + SELF_WAIT_WARNING_MS);
  }

  /** The caller hears "busy" only once Redis has answered, so that an outage is not taken for it. */
  private leaveQueue(): void {
    this.end();
    const failed = (error: Error) => {
      this.discard();
      this.reject(error);
    };
    const left = () => this.reject(this.request.timeout());
    this.send(LockOperation.release(this.request.key, this.token, 0, left, failed));
  }

  private failed(error: Error): void {
    const untouched = error instanceof RedisUnavailableError && error.outcome === 'not-run';
    if (!untouched || this.ticket || this.refreshes) this.discard();
    if (this.ticket) this.runtime.waiters.askOthers(this);
    if (this.end()) this.reject(error);
  }

  private send(operation: LockOperation): void {
    operation.linedUpAt = this.linedUpAt;
    this.runtime.store.send(operation);
  }

  private discard(): void {
    this.runtime.orphans.discard(this.request.key, this.token);
  }

  /** Names the request in Redis, in the form that `lua/parts/state.lua` reads. */
  private newToken(): string {
    const { permits, weight, lease } = this.request.options;
    const share = permits === WRITE ? 'w' : `s${permits},${weight},`;
    const { directGrants } = this.runtime;
    const direct = directGrants.briefKeys.size > 0 && directGrants.suit(this.request);
    const asks = direct ? `d${Math.ceil(lease)}` : '';
    return `${share}${++this.runtime.tokensMade}${asks}.${this.runtime.processId}`;
  }

  private end(): boolean {
    if (this.state === 'ended') return false;
    this.state = 'ended';
    this.stopListening?.();
    this.stopWatching?.();
    this.node.remove();
    this.runtime.timers.clear(this);
    if (this.request.waited) this.runtime.waiting--;
    if (this.warning) this.runtime.timers.clear(this.warning);
    const linedUp = this.linedUpAt !== undefined;
    if (this.ticket || linedUp) this.runtime.waiters.leave(this);
    if (linedUp) this.runtime.waiters.firstFor(this.request.key)?.takeTurn();
    return true;
  }
}
