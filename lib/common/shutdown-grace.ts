import { setTimeout as sleep } from 'node:timers/promises';
import { Inject, Injectable } from '@nestjs/common';
import { checkDuration } from './checks.js';
import { MAX_TIMER_MS } from './detached.js';
import { INTERLOCK_OPTIONS, MODULE } from './tokens.js';

const POLL_MS = 10;

/** The time that work gets to finish once shutdown has begun. All features share the one span. */
@Injectable()
export class ShutdownGrace {
  private readonly ms: number;
  private endsAt = Infinity;

  constructor(@Inject(INTERLOCK_OPTIONS) { shutdownGrace = '10s' }: { shutdownGrace?: unknown }) {
    this.ms = checkDuration(shutdownGrace, MODULE, 'shutdownGrace');
  }

  /**
   * Starts it, unless it has begun, and gives its end as a `performance.now()`. `endWaits` is called
   * then: Nest may be between two hooks, waiting for a request that itself waits.
   */
  begin(endWaits: () => void): number {
    const now = performance.now();
    this.endsAt = Math.min(this.endsAt, now + this.ms);
    // A hook may run after the grace has ended, and Node 24 warns of a negative delay.
    const left = Math.max(Math.ceil(this.endsAt - now), 0);
    setTimeout(endWaits, Math.min(left + 1, MAX_TIMER_MS)).unref();
    return this.endsAt;
  }

  /** Waits for as long as `busy` holds and the grace lasts. */
  async outlast(busy: () => boolean): Promise<void> {
    while (performance.now() < this.endsAt && busy()) await sleep(POLL_MS);
  }
}
