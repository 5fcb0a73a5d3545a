import { randomUUID } from 'node:crypto';
import { Inject, Injectable } from '@nestjs/common';
import { HealthIndicatorService } from '@nestjs/terminus';
import type { HealthIndicatorResult } from '@nestjs/terminus';
import { ConfigurationError } from '../common/errors.js';
import { Locker } from '../lock/locker.js';
import { LockAction, BUSY, DO_NOT_QUEUE, LockOperation } from '../lock/store/lock.operation.js';
import { LIMIT_CONNECTIONS } from '../rate-limit/rate-limit.providers.js';
import { RateLimitService } from '../rate-limit/rate-limit.service.js';
import { ConnectionManager } from '../redis/connection-manager.js';

const PROBE_LIMIT = { name: 'interlock-health', limit: 1, window: 1000 };

/**
 * Tells `@nestjs/terminus` whether locks, limits and scripts work on Redis. Provide it in a module
 * that imports `TerminusModule`.
 *
 * @example
 * constructor(
 *   private readonly health: HealthCheckService,
 *   private readonly interlock: InterlockHealthIndicator,
 * ) {}
 *
 * @Get('ready')
 * ready() {
 *   return this.health.check([() => this.interlock.pingCheck('redis')]);
 * }
 */
@Injectable()
export class InterlockHealthIndicator {
  constructor(
    @Inject(HealthIndicatorService) private readonly indicators: HealthIndicatorService,
    @Inject(ConnectionManager) private readonly manager: ConnectionManager,
    @Inject(LIMIT_CONNECTIONS) private readonly limitManager: ConnectionManager,
    @Inject(Locker) private readonly locker: Locker,
    @Inject(RateLimitService) private readonly limiter: RateLimitService,
  ) {}

  /**
   * Up when, within the module's `timeout`, every primary runs a script that writes, a limit is read
   * and a lock is granted. The result names no address: health routes are often public.
   */
  async pingCheck<const K extends string>(key: K): Promise<HealthIndicatorResult<K>> {
    const { manager, limitManager, locker } = this;
    const noLock = locker.defaults.quorum
      ? 'No majority of the lock quorum is available'
      : 'Redis grants no locks';
    const probes: [Promise<unknown>, string][] = [
      [manager.ping(), 'Redis is unavailable'],
      [this.probeLock(), noLock],
      [this.limiter.peek(PROBE_LIMIT, 'probe'), 'Redis counts no limits'],
    ];
    if (limitManager !== manager) probes.push([limitManager.ping(), 'Redis counts no limits']);
    const problems = await Promise.all(
      probes.map(([probe, message]) =>
        probe.then(
          () => '',
          () => message,
        ),
      ),
    );
    const message = problems.find(Boolean);
    const indicator = this.indicators.check(key);
    return message ? indicator.down({ message }) : indicator.up();
  }

  /** Takes a lock of its own from the store, so that no event, span or metric counts it. */
  private async probeLock(): Promise<void> {
    const { runtime, defaults } = this.locker;
    const key = `health:${randomUUID()}`;
    const token = `w0.${runtime.processId}`;
    const { lease, replicas } = defaults;
    try {
      await new Promise<void>((resolve, reject) => {
        const done = (fence: unknown) =>
          fence === BUSY ? reject(new Error('not granted')) : resolve();
        runtime.store.send(
          new LockOperation(
            LockAction.acquire,
            key,
            token,
            lease,
            DO_NOT_QUEUE,
            replicas,
            done,
            reject,
          ),
        );
      });
    } catch (error) {
      // An evicting server refuses locks, which does not trouble an app that takes none.
      const unused = !this.locker.declared && runtime.tokensMade === 0;
      if (!(unused && error instanceof ConfigurationError)) throw error;
    } finally {
      // One try: the next check must not find a heap of retries, and the lease ends it anyway.
      const ignore = () => {};
      runtime.store.send(LockOperation.release(key, token, 0, ignore, ignore));
    }
  }
}
