import { randomBytes } from 'node:crypto';
import { Logger } from '@nestjs/common';
import { detached } from '../common/detached.js';
import type { InterlockEvents } from '../common/events.js';
import { LinkedList } from '../common/linked-list.js';
import type { TimerQueue } from '../common/timer-queue.js';
import type { Lease } from './lease/lease.js';
import type { LockStore, StoreListener } from './store/lock.store.js';
import type { Acquisition } from './waiting/acquisition.js';
import { DirectGrants } from './waiting/direct-grants.js';
import { Orphans } from './waiting/orphans.js';
import { WaiterRegistry } from './waiting/waiter-registry.js';

/** What all the locks of one app share. */
export class LockRuntime implements StoreListener {
  readonly processId = randomBytes(9).toString('base64url');
  tokensMade = 0;
  readonly waiters: WaiterRegistry;
  readonly directGrants: DirectGrants;
  readonly orphans: Orphans;
  readonly leases = new LinkedList<Lease>();
  readonly acquisitions = new LinkedList<Acquisition>();
  readonly candidates = new Set<{ stop(): Promise<void> }>();
  /** How many of the acquisitions have found their lock busy. */
  waiting = 0;
  /** Set when shutdown begins. Nobody waits past it. */
  graceEndsAt = Infinity;
  closed = false;
  private readonly warned = new Set<string>();

  constructor(
    readonly store: LockStore,
    readonly events: InterlockEvents,
    readonly timers: TimerQueue,
  ) {
    this.waiters = new WaiterRegistry(store);
    this.directGrants = new DirectGrants(store);
    this.orphans = new Orphans(store, timers);
    store.attach(this.processId, this);
  }

  /** Logs one line a minute for each name of a lock, however many of its calls have the problem. */
  warn(name: string, line: string): void {
    if (this.warned.has(name)) return;
    this.warned.add(name);
    detached(() => setTimeout(() => this.warned.delete(name), 60_000).unref());
    new Logger('Interlock').warn(line);
  }

  holding(): boolean {
    return this.leases.first !== undefined;
  }

  woken(token: string, fence?: number): void {
    this.waiters.wake(token, fence);
  }

  revoked(tokens: ReadonlySet<string>): void {
    for (const lease of this.leases.items()) {
      if (tokens.has(lease.token)) lease.lose('it was released by force, or taken over');
    }
    for (const one of this.acquisitions.items()) one.revoked ||= tokens.has(one.token);
  }

  recheck(count?: number): void {
    this.directGrants.doubt();
    for (const lease of this.leases.items(count)) lease.verify();
    this.waiters.heartbeatAll();
  }
}
