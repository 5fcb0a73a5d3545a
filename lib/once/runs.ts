import { Inject, Injectable } from '@nestjs/common';
import { InterlockEvents } from '../common/events.js';
import { ShutdownGrace } from '../common/shutdown-grace.js';
import { TimerQueue } from '../common/timer-queue.js';
import { LockLifecycle } from '../lock/lock.lifecycle.js';
import { LockRuntime } from '../lock/lock.runtime.js';
import { Locker } from '../lock/locker.js';
import type { LockOperation } from '../lock/store/lock.operation.js';
import { defaultRunOptions } from './once.options.js';
import type { ResolvedRunOptions } from './once.options.js';
import type { Run, RunLease } from './run.js';
import { OnceStore } from './store/once.store.js';

/**
 * The runs of this process. Their leases are the locks' own, with the same watchdog and the same grace
 * at shutdown, but in a runtime whose renewals go to the records and whose events nobody hears.
 */
@Injectable()
export class Runs {
  readonly defaults: ResolvedRunOptions;
  readonly leases: LockRuntime;
  /** The runs that have had to renew their leases, by token. */
  readonly renewed = new Map<string, Run>();
  private readonly lifecycle: LockLifecycle;
  private tokensMade = 0;

  constructor(
    @Inject(OnceStore) readonly store: OnceStore,
    @Inject(InterlockEvents) readonly events: InterlockEvents,
    @Inject(Locker) readonly locker: Locker,
    @Inject(TimerQueue) timers: TimerQueue,
    @Inject(ShutdownGrace) grace: ShutdownGrace,
  ) {
    this.defaults = defaultRunOptions(locker.defaults);
    const send = (renewal: LockOperation) => this.renewed.get(renewal.token)?.renew(renewal);
    this.leases = new LockRuntime({ send, attach() {} }, new InterlockEvents(), timers);
    this.lifecycle = new LockLifecycle(new Locker(this.leases, locker.defaults), grace);
  }

  get closed(): boolean {
    return this.leases.closed;
  }

  /** Names a run in Redis, in the form that `lua/parts/layout.lua` describes. */
  newToken(): string {
    return `o${++this.tokensMade}.${this.store.processId}`;
  }

  revoke(tokens: ReadonlySet<string>): void {
    for (const lease of this.leases.leases.items()) {
      if (tokens.has(lease.token)) (lease as RunLease).run.revoke();
    }
  }

  onModuleDestroy(): void {
    this.lifecycle.onModuleDestroy();
  }

  beforeApplicationShutdown(): Promise<void> {
    return this.lifecycle.beforeApplicationShutdown();
  }

  onApplicationShutdown(): Promise<void> {
    return this.lifecycle.onApplicationShutdown();
  }
}
