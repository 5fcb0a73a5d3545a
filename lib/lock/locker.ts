import { InterlockError, ShutdownError } from '../common/errors.js';
import { Acquisition, LockRequest } from './waiting/acquisition.js';
import { currentScope, lockContext, LockHandle } from './lease/lock-handle.js';
import type { Lease } from './lease/lease.js';
import { LockHandleGroup } from './lease/lock-handle-group.js';
import { LockLostError, LockTimeoutError } from './lock.errors.js';
import { READ, WRITE } from './lock.options.js';
import type { ResolvedLockOptions } from './lock.options.js';
import type { LockRuntime } from './lock.runtime.js';

type Work<L, T> = (locks: L) => T | PromiseLike<T>;

const isSemaphore = ({ permits }: ResolvedLockOptions) => permits > 0;

/** A loss outranks the work's own error, which it has probably caused. */
function failureOf(lost: LockLostError | undefined, error?: unknown): unknown {
  if (!lost || error === lost) return error;
  return error === undefined ? lost : new LockLostError(lost.key, lost.reason, error);
}

/** Takes locks and runs work under them. Keys are encoded and options checked before they get here. */
export class Locker {
  /** Whether the app has a `@Locked`. */
  declared = false;

  constructor(
    readonly runtime: LockRuntime,
    readonly defaults: ResolvedLockOptions,
  ) {}

  /**
   * A lock that the caller releases. It runs no function, so no later call counts as made under it.
   * Under a reentrant holder it shares a read lock, and queues for a write lock.
   */
  take(key: string, options: ResolvedLockOptions, adopts?: string): Promise<LockHandle> {
    return this.enter(new LockRequest(key, undefined, options, currentScope(), adopts), false);
  }

  async run<T>(
    key: string,
    options: ResolvedLockOptions,
    work: Work<LockHandle, T>,
    name?: string,
    adopts?: string,
  ): Promise<T> {
    const request = new LockRequest(key, name, options, currentScope(), adopts);
    const handle = await this.enter(request, true);
    let result: T;
    try {
      result = await lockContext.run(handle, work, handle);
    } catch (error) {
      throw (await handle.end()) ? error : failureOf(handle.lease.lost, error);
    }
    if (await handle.end()) return result;
    throw failureOf(handle.lease.lost);
  }

  /** Takes the keys in sorted order, so that two callers can never wait for each other. */
  async runAll<T>(
    keys: readonly string[],
    options: ResolvedLockOptions,
    work: Work<LockHandle[], T>,
    name?: string,
  ): Promise<T> {
    if (keys.length === 0) return work([]);
    const outer = currentScope();
    const startedAt = performance.now();
    const group = new LockHandleGroup(keys, outer);
    const { handles } = group;
    let result: T;
    try {
      for (const key of keys.toSorted()) {
        if (handles.has(key)) continue;
        const request = new LockRequest(key, name, options, outer, undefined, startedAt);
        handles.set(key, await this.enter(request, true));
      }
      // The first may have been lost during the wait for the last.
      group.assertHeld();
      result = await lockContext.run(group, work, group.locks);
    } catch (error) {
      throw failureOf(await group.end(), error);
    }
    const lost = await group.end();
    if (lost) throw lost;
    return result;
  }

  /** @param scoped Whether the lock ends with a function that runs under it. */
  private enter(request: LockRequest, scoped: boolean): Promise<LockHandle> {
    const { runtime } = this;
    const { outer } = request;
    const { permits, signal } = request.options;
    if (signal?.aborted) return Promise.reject(signal.reason);
    if (runtime.closed) return Promise.reject(new ShutdownError());
    const holder = outer && this.holderAround(request);
    if (holder && this.reenters(request, holder, scoped)) return holder.reenter(request, scoped);
    const entering = new Promise<LockHandle>((resolve, reject) => {
      const granted = (lease: Lease) => resolve(new LockHandle(lease, permits === WRITE, outer));
      const waitsOnCaller =
        holder && !isSemaphore(request.options) && !holder.lease.request.options.reentrant;
      if (waitsOnCaller) request.holderAround = holder;
      new Acquisition(runtime, request, granted, reject).start();
    });
    return runtime.events.observed ? this.observe(request, entering) : entering;
  }

  /** The nearest running call around this one that holds the key. */
  private holderAround({ key, adopts, outer }: LockRequest): LockHandle | undefined {
    if (adopts !== undefined) return undefined;
    for (let scope = outer; scope; scope = scope.outer) {
      const handle = scope.holding(this.runtime, key);
      if (handle) return handle;
    }
    return undefined;
  }

  /**
   * An async context also flows into event listeners and queued jobs, which are not part of the
   * holder's work. So a call shares a lock only if its holder has said that it may.
   */
  private reenters(
    { key, options, outer }: LockRequest,
    holder: LockHandle,
    scoped: boolean,
  ): boolean {
    const held = holder.lease.request.options;
    if (isSemaphore(options) !== isSemaphore(held)) return false;
    for (let scope = outer; scope && options.sameCall; scope = scope.outer) {
      if (scope.holding(this.runtime, key) === holder && options.sameCall.includes(scope))
        return true;
    }
    if (!held.reentrant || isSemaphore(held)) return false;
    return scoped || options.permits === READ || holder.lease.writers === 0;
  }

  private async observe(request: LockRequest, entering: Promise<LockHandle>): Promise<LockHandle> {
    const { events } = this.runtime;
    const report = () => ({ ...request.label, waitedMs: performance.now() - request.startedAt });
    try {
      const handle = await entering;
      events.emit('lock.granted', { ...report(), fence: handle.fence });
      return handle;
    } catch (error) {
      if (error instanceof LockTimeoutError) events.emit('lock.timeout', report());
      else if (error instanceof InterlockError) events.emit('lock.failed', { ...report(), error });
      throw error;
    }
  }
}
