import { nextOnGrid, TimerQueue } from '../../common/timer-queue.js';
import type { TimerTask } from '../../common/timer-queue.js';
import type { LockStore } from '../store/lock.store.js';
import type { Acquisition } from './acquisition.js';
import type { Heartbeat } from './direct-grants.js';

/** Redis skips the waiters of a process that has been silent for four times as long. */
const HEARTBEAT_MS = 500;
/** With no wake-up messages, a key is asked for this often, and all keys 5,000 times a second at most. */
const POLL_MS = 8;
const POLLS_PER_MS = 5;

/** This app's waiters for one key. Only the oldest sends heartbeats, so their cost does not grow. */
class KeyWaiters implements TimerTask {
  timerSlot: TimerTask['timerSlot'];
  waiters = new Set<Acquisition>();
  allAskedAt = -Infinity;
  lastHeartbeat: Heartbeat | undefined;
  private lastTicket = 0;
  private inQueueOrder = true;

  constructor(private readonly timers: TimerQueue) {}

  get first(): Acquisition | undefined {
    return this.waiters.values().next().value;
  }

  /** One whose operation had to be sent again comes here after others that are behind it in Redis. */
  add(waiter: Acquisition): void {
    if (this.waiters.has(waiter)) return;
    this.waiters.add(waiter);
    if (waiter.ticket < this.lastTicket) this.inQueueOrder = false;
    else this.lastTicket = waiter.ticket;
  }

  /** The first in Redis's queue asks, because the lock may be reserved for it with no message. */
  fire(now: number): void {
    this.fireBy(now, Infinity);
    if (!this.inQueueOrder) {
      this.waiters = new Set([...this.waiters].toSorted((a, b) => a.ticket - b.ticket));
      this.inQueueOrder = true;
    }
    this.first?.ask();
  }

  fireBy(now: number, time: number): void {
    const heartbeat = nextOnGrid(now, HEARTBEAT_MS);
    this.timers.set(this, Math.min(this.timerSlot?.at ?? heartbeat, time));
  }
}

/** The waiters that this app has in Redis's queues, and on a quorum those behind them. */
export class WaiterRegistry {
  private readonly byKey = new Map<string, KeyWaiters>();
  private readonly byToken = new Map<string, Acquisition>();
  /** Wake-ups that overtook the reply which says that their waiter is queued, with their times. */
  private readonly early = new Map<string, number>();
  /** Its own, so that a waiter keeps the process alive even in a test, where a holder does not. */
  private readonly timers = new TimerQueue();

  constructor(private readonly store: LockStore) {}

  /** Records a queued waiter. No message comes when a lease runs out, so it looks again then. */
  add(waiter: Acquisition, nextExpiryMs: number, heartbeat?: Heartbeat): void {
    const group = this.join(waiter);
    group.lastHeartbeat = heartbeat;
    this.byToken.set(waiter.token, waiter);
    const now = performance.now();
    const pollMs = Math.max(POLL_MS, this.byKey.size / POLLS_PER_MS);
    group.fireBy(
      now,
      now + Math.min(nextExpiryMs + 2, this.store.wakeUps?.deaf ? pollMs : Infinity),
    );
    if (this.early.delete(waiter.token)) waiter.ask(true);
  }

  /** Puts a caller in this process's line before it asks Redis. True if it is the first. */
  lineUp(waiter: Acquisition): boolean {
    return this.join(waiter).waiters.size === 1;
  }

  firstFor(key: string): Acquisition | undefined {
    return this.byKey.get(key)?.first;
  }

  has(key: string): boolean {
    return this.byKey.has(key);
  }

  leave(waiter: Acquisition): void {
    this.byToken.delete(waiter.token);
    const group = this.byKey.get(waiter.request.key);
    if (!group?.waiters.delete(waiter) || group.waiters.size > 0) return;
    this.timers.clear(group);
    this.byKey.delete(waiter.request.key);
  }

  wake(token: string, fence?: number): void {
    const waiter = this.byToken.get(token);
    if (waiter) return waiter.wake(fence, this.byKey.get(waiter.request.key)!.lastHeartbeat);
    const now = performance.now();
    this.early.set(token, now);
    for (const [old, at] of this.early) {
      if (now - at < HEARTBEAT_MS) break;
      this.early.delete(old);
    }
  }

  heartbeat(key: string): void {
    this.byKey.get(key)?.fire(performance.now());
  }

  heartbeatAll(): void {
    for (const key of this.byKey.keys()) this.heartbeat(key);
  }

  /** What befell one waiter, a lost place or an outage, has likely befallen all for its key. */
  askOthers(waiter: Acquisition): void {
    const group = this.byKey.get(waiter.request.key);
    const now = performance.now();
    if (!group || now - group.allAskedAt < HEARTBEAT_MS / 2) return;
    group.allAskedAt = now;
    for (const other of group.waiters) if (other !== waiter) other.ask();
  }

  private join(waiter: Acquisition): KeyWaiters {
    let group = this.byKey.get(waiter.request.key);
    if (!group) this.byKey.set(waiter.request.key, (group = new KeyWaiters(this.timers)));
    group.add(waiter);
    return group;
  }
}
