import { Inject, Injectable } from '@nestjs/common';
import { checkFunction, invalidOption } from '../common/checks.js';
import type { WithAnyText } from '../common/checks.js';
import { encodeKey } from '../common/keys.js';
import type { Key } from '../common/keys.js';
import type { Page } from '../common/listing.js';
import { Candidate } from './election.js';
import type { Election, Leadership } from './election.js';
import { Inspector } from './inspector.js';
import { LockTimeoutError } from './lock.errors.js';
import type { Lock, LockInfo, LockListOptions } from './lock.interface.js';
import { LEASE_OPTIONS, LOCK_OPTIONS, resolveLockOptions } from './lock.options.js';
import type { LeaseOptions, LockOptions } from './lock.options.js';
import { Locker } from './locker.js';
import { LockAction, LockOperation } from './store/lock.operation.js';
import type { LockResult } from './store/lock.operation.js';
import { decodeHandover } from './lease/handover.js';

const LEADER_OPTIONS = ['lease', 'maxHold', 'replicas', 'reentrant'];

/**
 * Distributed locks: exclusive, read-write and semaphores, served in order of arrival.
 *
 * @example
 * constructor(private readonly locks: LockService) {}
 *
 * async reserve(sku: string) {
 *   await this.locks.withLock(['stock', sku], () => stock.reserve(sku));
 * }
 */
@Injectable()
export class LockService {
  constructor(
    @Inject(Locker) private readonly locker: Locker,
    @Inject(Inspector) private readonly inspector: Inspector,
  ) {}

  /**
   * Runs `work` under the lock, and releases it when `work` settles. Rejects with `LockLostError` if the lock ended first.
   *
   * @example
   * await locks.withLock(['stock', sku], async (lock) => {
   *   await stock.reserve(sku, { signal: lock.signal });
   * });
   */
  withLock<T, D extends string = never>(
    key: Key,
    work: (lock: Lock) => T | PromiseLike<T>,
    options?: WithAnyText<LockOptions, D>,
  ): Promise<T> {
    const where = 'LockService.withLock';
    try {
      const resolved = this.resolve(options, where);
      return this.locker.run(encodeKey(key, where), resolved, checkFunction(work, where, 'work'));
    } catch (error) {
      // Not an async method: that would cost every call two more promises.
      return Promise.reject(error);
    }
  }

  /**
   * Runs `work` under several locks, which it gets in the order of `keys`. Callers that name the
   * same keys in another order cannot deadlock. `wait` is for all of them together.
   *
   * @example
   * await locks.withLocks([['account', from], ['account', to]], () => transfer(from, to));
   */
  async withLocks<const K extends readonly Key[], T, D extends string = never>(
    keys: K,
    work: (locks: { -readonly [I in keyof K]: Lock }) => T | PromiseLike<T>,
    options?: WithAnyText<LockOptions, D>,
  ): Promise<T> {
    const where = 'LockService.withLocks';
    if (!Array.isArray(keys)) throw invalidOption(where, 'keys', 'a list of keys', keys);
    const encoded = [...keys].map((key) => encodeKey(key, where));
    const run = checkFunction(work, where, 'work') as (locks: Lock[]) => T;
    return await this.locker.runAll(encoded, this.resolve(options, where), run);
  }

  /**
   * Takes a lock that the caller must release.
   *
   * @example
   * await using lock = await locks.acquire('report');
   */
  async acquire<D extends string = never>(
    key: Key,
    options?: WithAnyText<LockOptions, D>,
  ): Promise<Lock> {
    const where = 'LockService.acquire';
    return await this.locker.take(encodeKey(key, where), this.resolve(options, where));
  }

  /** Like `acquire`, but gives `null` when the lock is busy, and does not wait unless `wait` is set. */
  async tryAcquire<D extends string = never>(
    key: Key,
    options?: WithAnyText<LockOptions, D>,
  ): Promise<Lock | null> {
    const where = 'LockService.tryAcquire';
    const resolved = this.resolve(options, where);
    try {
      const wait = options?.wait === undefined ? 0 : resolved.wait;
      return await this.locker.take(encodeKey(key, where), { ...resolved, wait });
    } catch (error) {
      if (error instanceof LockTimeoutError) return null;
      throw error;
    }
  }

  /**
   * Takes over a lock from `lock.handOver()`, with a new fence. Rejects with `LockLostError` if it
   * has expired, or if the token was used before.
   */
  async adopt<D extends string = never>(
    token: string,
    options?: WithAnyText<LeaseOptions, D>,
  ): Promise<Lock> {
    const { key, resolved, adopts } = this.adoption(token, options, 'LockService.adopt');
    return await this.locker.take(key, resolved, adopts);
  }

  /**
   * Adopts a lock, and runs `work` under it as `withLock` does.
   *
   * @example
   * await locks.withAdopted(job.data.lockToken, () => finishExport(job.data));
   */
  async withAdopted<T, D extends string = never>(
    token: string,
    work: (lock: Lock) => T | PromiseLike<T>,
    options?: WithAnyText<LeaseOptions, D>,
  ): Promise<T> {
    const where = 'LockService.withAdopted';
    const { key, resolved, adopts } = this.adoption(token, options, where);
    return await this.locker.run(
      key,
      resolved,
      checkFunction(work, where, 'work'),
      undefined,
      adopts,
    );
  }

  /**
   * Runs `work` on one instance at a time, and campaigns again after each loss until shutdown. The
   * instance leads until `signal` aborts, even if `work` returns. If `work` throws, it steps down.
   *
   * @example
   * locks.lead('outbox', async ({ signal }) => {
   *   while (!signal.aborted) await relayNextBatch();
   * });
   */
  lead<D extends string = never>(
    key: Key,
    work: (leadership: Leadership) => unknown,
    options?: WithAnyText<Pick<LeaseOptions, 'lease' | 'maxHold' | 'replicas' | 'reentrant'>, D>,
  ): Election {
    const where = 'LockService.lead';
    const resolved = this.resolve(options, where, LEADER_OPTIONS);
    const encoded = encodeKey(key, where);
    return new Candidate(this.locker, encoded, resolved, checkFunction(work, where, 'work'));
  }

  /** Who holds a lock and since when, for how much longer, and how many wait for it. */
  async inspect(key: Key): Promise<LockInfo> {
    return this.inspector.inspect(encodeKey(key, 'LockService.inspect'));
  }

  /**
   * The locks that any instance holds. It pages through Redis as the loop goes on, in no order.
   *
   * @example
   * for await (const { key, waiting } of locks.list({ prefix: 'stock' })) console.log(key, waiting);
   */
  list(options: LockListOptions = {}): AsyncGenerator<LockInfo, void, undefined> {
    return this.inspector.list(options);
  }

  /** One step of `list`. @internal */
  listPage(options: LockListOptions, cursor?: string): Promise<Page<LockInfo>> {
    return this.inspector.page(options, cursor);
  }

  /** The name under which this app owns its locks. */
  get instance(): string {
    return this.inspector.instance;
  }

  /**
   * Removes every holder, and lets the next waiter in. The holders' signals abort at once.
   * False if the lock was free.
   */
  async forceRelease(key: Key): Promise<boolean> {
    return (
      (await this.ask(LockAction.forceRelease, encodeKey(key, 'LockService.forceRelease'))) === 1
    );
  }

  private resolve(options: object | undefined, where: string, known = LOCK_OPTIONS) {
    return resolveLockOptions(options, this.locker.defaults, where, known);
  }

  private adoption(token: string, options: object | undefined, where: string) {
    const { key, permits, weight, token: adopts } = decodeHandover(token, where);
    const resolved = { ...this.resolve(options, where, LEASE_OPTIONS), permits, weight };
    return { key, adopts, resolved };
  }

  private ask(action: LockAction, key: string): Promise<LockResult> {
    return new Promise((resolve, reject) => {
      this.locker.runtime.store.send(new LockOperation(action, key, '', 0, 0, 0, resolve, reject));
    });
  }
}
