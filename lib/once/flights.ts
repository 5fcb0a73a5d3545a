import { Inject, Injectable } from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';
import { LRUCache } from 'lru-cache';
import { onAbort } from '../common/abort.js';
import { ShutdownError } from '../common/errors.js';
import { IdempotencyError } from '../common/idempotency.error.js';
import { ShutdownGrace } from '../common/shutdown-grace.js';
import { TimerQueue } from '../common/timer-queue.js';
import type { StoreListener } from '../lock/store/lock.store.js';
import type { Claim } from './claim.js';
import { Flight } from './flight.js';
import type { Run } from './run.js';
import { Runs } from './runs.js';
import { OnceStore } from './store/once.store.js';

/** How many more flights than are under way must end before their map is copied. */
const COPY_AFTER = 64;

/** The keys that this process's callers are asking or waiting for. It hears the store's messages. */
@Injectable()
export class Flights implements StoreListener {
  /** Its own, so that a waiter keeps the process alive even in a test, where a run does not. */
  readonly timers = new TimerQueue();
  private byId = new Map<string, Flight>();
  private removals = 0;
  /** By the token of the run in another process that they wait for. */
  private readonly byAwaited = new Map<string, Set<Flight>>();
  /** Runs that were said to have ended before any flight knew that it waits for them. */
  private readonly ended = new LRUCache<string, true>({ max: 1000 });
  private readonly waiting = new Set<Claim>();
  /** How often messages may have been lost. */
  rechecks = 0;
  private graceIsOver = false;

  constructor(
    @Inject(OnceStore) readonly store: OnceStore,
    @Inject(Runs) readonly runs: Runs,
    @Inject(ShutdownGrace) private readonly grace: ShutdownGrace,
    @Inject(ModulesContainer) readonly modules: ModulesContainer,
  ) {
    store.attach(this);
  }

  /** Gives a run that the caller must end, or the outcome of an earlier one. */
  claim(claim: Claim): Promise<Run | string> {
    if (this.runs.closed) return Promise.reject(new ShutdownError());
    return new Promise((resolve, reject) => {
      claim.resolve = resolve;
      claim.reject = reject;
      const { key, fingerprint } = claim;
      let id = key;
      let flight = this.byId.get(id);
      // Only Redis can tell which of two fingerprints was the first.
      if (flight && flight.fingerprint !== fingerprint)
        flight = this.byId.get((id = `${key}#${fingerprint}`));
      if (!flight) this.byId.set(id, (flight = new Flight(this, id, fingerprint)));
      flight.add(claim);
    });
  }

  /** `claim`, with its events. They are emitted in the caller's async context. */
  enter(claim: Claim): Promise<Run | string> {
    const { events } = this.runs;
    if (!events.observed) return this.claim(claim);
    const report = () => ({ ...claim.label, waitedMs: performance.now() - claim.startedAt });
    return this.claim(claim).then(
      (result) => {
        if (typeof result === 'string') events.emit('once.replayed', report());
        return result;
      },
      (error: unknown) => {
        if (error instanceof IdempotencyError)
          events.emit('once.refused', { ...report(), code: error.code });
        throw error;
      },
    );
  }

  /** The claim has found its key busy. */
  beginWait(claim: Claim): void {
    const flight = claim.flight!;
    const signal = claim.cancellation?.();
    if (signal?.aborted) return flight.drop(claim, signal.reason);
    if (this.graceIsOver) return flight.drop(claim, new ShutdownError());
    if (this.waiting.size >= claim.options.maxWaiters)
      return flight.drop(claim, claim.refusal('IN_PROGRESS', 'too many wait (lock.maxWaiters)'));
    const stopListening = signal && onAbort(signal, () => flight.drop(claim, signal.reason));
    this.waiting.add(claim);
    claim.stopWaiting = () => {
      this.waiting.delete(claim);
      this.timers.clear(claim);
      stopListening?.();
    };
    if (claim.options.wait === 0) claim.fire();
    else this.timers.set(claim, claim.deadline + 1);
  }

  /** Has the flight woken when the run with this token ends, or with `''` by none. */
  await(flight: Flight, token: string): void {
    if (flight.timerSlot) this.timers.clear(flight);
    if (flight.awaited === token) return;
    const others = this.byAwaited.get(flight.awaited);
    if (others?.delete(flight) && others.size === 0) this.byAwaited.delete(flight.awaited);
    flight.awaited = token;
    if (token) this.byAwaited.set(token, (this.byAwaited.get(token) ?? new Set()).add(flight));
  }

  hasEnded(token: string): boolean {
    return this.ended.delete(token);
  }

  remove(flight: Flight): void {
    this.await(flight, '');
    if (this.byId.get(flight.id) !== flight) return;
    this.byId.delete(flight.id);
    // Under churn a Map keeps moving to new tables, each of which the last one keeps alive. Once one
    // is in V8's old heap, all later flights would be carried there too. A copy ends that chain.
    if (++this.removals < this.byId.size + COPY_AFTER) return;
    this.removals = 0;
    this.byId = new Map(this.byId);
  }

  holding(): boolean {
    return this.byAwaited.size > 0 || this.runs.leases.holding();
  }

  woken(token: string): void {
    if (token[0] !== 'o') return;
    this.ended.set(token, true);
    for (const flight of this.byAwaited.get(token) ?? []) flight.wake();
  }

  revoked(tokens: ReadonlySet<string>): void {
    this.runs.revoke(tokens);
  }

  recheck(count?: number): void {
    this.rechecks++;
    this.runs.leases.recheck(count);
    for (const flights of this.byAwaited.values()) for (const flight of flights) flight.wake();
  }

  onModuleDestroy(): void {
    this.grace.begin(() => this.endWaits());
  }

  /** Waiters go on for as long as runs do. */
  async onApplicationShutdown(): Promise<void> {
    await this.grace.outlast(() => this.byId.size > 0);
    this.endWaits();
  }

  private endWaits(): void {
    this.graceIsOver = true;
    for (const claim of this.waiting) claim.flight!.drop(claim, new ShutdownError());
  }
}
