import { setTimeout as sleep } from 'node:timers/promises';
import { ShutdownError } from '../errors.js';
import type { Held, LockRuntime } from './lock.runtime.js';
import type { LockedClasses } from './locked-classes.js';
import type { Locker } from './locker.js';

const POLL_MS = 5;

/** Starts an app's locks, and winds them down in step with Nest's shutdown hooks. */
export class LockLifecycle {
  private readonly runtime: LockRuntime;
  private graceEndsAt = 0;

  constructor(
    private readonly locker: Locker,
    private readonly classes: LockedClasses,
    private readonly graceMs: number,
  ) {
    this.runtime = locker.runtime;
  }

  async open(): Promise<void> {
    this.classes.check();
    await this.runtime.store.open(this.locker.defaults.replicas === 'auto');
  }

  onModuleDestroy(): void {
    const { runtime } = this;
    runtime.draining = true;
    this.graceEndsAt = performance.now() + this.graceMs;
    for (const candidate of runtime.candidates) void candidate.stop();
    for (const waiter of runtime.waiters) {
      if (!waiter.claim.nested) waiter.cancel(new ShutdownError());
    }
  }

  /** Holders finish here, while the app's databases and queues are still open. */
  beforeApplicationShutdown(): Promise<void> {
    return this.outlast([...this.runtime.holds]);
  }

  /** Requests that were still being answered may have taken more locks since. */
  async onApplicationShutdown(): Promise<void> {
    const { runtime } = this;
    await this.outlast([...runtime.holds]);
    runtime.closed = true;
    for (const hold of runtime.holds) hold.lose('the application shut down');
    for (const waiter of runtime.waiters) waiter.cancel(new ShutdownError());
    runtime.alarms.clearAll();
  }

  /** Waits for these holds until the grace ends, and then signals those that are left. */
  private async outlast(holds: Held[]): Promise<void> {
    let left = holds;
    while (left.length > 0 && performance.now() < this.graceEndsAt) {
      await sleep(POLL_MS);
      left = left.filter((hold) => this.runtime.holds.has(hold));
    }
    for (const hold of left) hold.lose('the application shut down');
  }
}
