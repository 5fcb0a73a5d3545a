import { Inject, Injectable } from '@nestjs/common';
import { ShutdownError } from '../common/errors.js';
import { ShutdownGrace } from '../common/shutdown-grace.js';
import { Locker } from './locker.js';

/** Starts an app's locks, and winds them down in step with Nest's shutdown hooks. */
@Injectable()
export class LockLifecycle {
  constructor(
    @Inject(Locker) private readonly locker: Locker,
    @Inject(ShutdownGrace) private readonly grace: ShutdownGrace,
  ) {}

  async open(): Promise<void> {
    await this.locker.runtime.store.open?.();
  }

  onModuleDestroy(): void {
    const { runtime } = this.locker;
    runtime.graceEndsAt = this.grace.begin(() => {
      for (const one of runtime.acquisitions.items())
        if (one.request.waited) one.cancel(new ShutdownError());
    });
    for (const candidate of runtime.candidates) void candidate.stop();
  }

  /** Holders and waiters finish here, while the app's databases and queues are still open. */
  async beforeApplicationShutdown(): Promise<void> {
    const now = performance.now();
    await this.outlast(now);
    this.cutShort(now);
  }

  /** Requests that were still being answered may have taken more locks since. */
  async onApplicationShutdown(): Promise<void> {
    await this.outlast(performance.now());
    this.locker.runtime.closed = true;
    this.cutShort(Infinity);
    this.locker.runtime.orphans.close();
    this.locker.runtime.timers.clearAll();
  }

  /** Waits, until the grace ends, for the locks that were asked for by `time`. */
  private outlast(time: number): Promise<void> {
    return this.grace.outlast(() => this.askedBy(time).length > 0);
  }

  private cutShort(time: number): void {
    for (const lock of this.askedBy(time)) {
      if ('cancel' in lock) lock.cancel(new ShutdownError());
      else lock.lose('the application shut down');
    }
  }

  private askedBy(time: number) {
    const { leases, acquisitions } = this.locker.runtime;
    return [...leases.items(), ...acquisitions.items()].filter((l) => l.request.startedAt <= time);
  }
}
