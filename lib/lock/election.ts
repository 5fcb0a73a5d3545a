import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { Logger } from '@nestjs/common';
import { onAbort } from '../common/abort.js';
import { detached } from '../common/detached.js';
import { detailOf, RedisUnavailableError, ShutdownError } from '../common/errors.js';
import type { Lock } from './lock.interface.js';
import { LockLostError } from './lock.errors.js';
import type { ResolvedLockOptions } from './lock.options.js';
import type { Locker } from './locker.js';

/** One spell as the leader. `signal` aborts on loss, on `stop()` and at shutdown. */
export type Leadership = Pick<Lock, 'signal' | 'fence' | 'assertHeld'>;

/** An instance's standing candidacy, from `LockService.lead`. */
export interface Election {
  /** Whether this instance leads now. */
  readonly isLeader: boolean;
  /** Ends the candidacy. Resolves once the function has settled and the lock is released. */
  stop(): Promise<void>;
}

/** The pause before the next campaign. It doubles for as long as the function keeps failing at once. */
const RETRY_MS = 500;
const MAX_RETRY_MS = 8000;

export class Candidate implements Election {
  private readonly stopping = new AbortController();
  private readonly finished: Promise<void>;
  private term: AbortSignal | undefined;

  constructor(
    private readonly locker: Locker,
    private readonly key: string,
    private readonly options: ResolvedLockOptions,
    private readonly work: (leadership: Leadership) => unknown,
  ) {
    if (locker.runtime.graceEndsAt < Infinity) this.stopping.abort(new ShutdownError());
    locker.runtime.candidates.add(this);
    this.finished = detached(() => this.campaign());
  }

  get isLeader(): boolean {
    return this.term?.aborted === false;
  }

  stop(): Promise<void> {
    this.stopping.abort();
    return this.finished;
  }

  private async campaign(): Promise<void> {
    const { signal } = this.stopping;
    const options = { ...this.options, wait: Infinity, signal };
    let retryMs = RETRY_MS;
    while (!signal.aborted) {
      let lock: Lock | undefined;
      let electedAt = Infinity;
      const serve = (granted: Lock) => {
        electedAt = performance.now();
        return this.serve((lock = granted));
      };
      try {
        await this.locker.run(this.key, options, serve, this.key.split(':')[0]);
      } catch (error) {
        // Only the loss of this very lock is the ordinary end of a term.
        if (signal.aborted || (lock ? lock.signal.aborted : error instanceof LockLostError))
          continue;
        const outage = !lock && error instanceof RedisUnavailableError;
        if (outage || performance.now() - electedAt > MAX_RETRY_MS) retryMs = RETRY_MS;
        if (!outage) {
          const line = `The ${lock ? 'leader' : 'candidate'} of ${JSON.stringify(this.key)} failed`;
          new Logger('Interlock').error(`${line} and steps down: ${detailOf(error)}`, error);
        }
        await sleep(retryMs, undefined, { signal }).catch(() => {});
        retryMs = Math.min(retryMs * 2, MAX_RETRY_MS);
      }
    }
    this.locker.runtime.candidates.delete(this);
  }

  /** A function that returns stays the leader: it may have started timers that heed the signal. */
  private async serve(lock: Lock): Promise<void> {
    const term = new AbortController();
    const { signal } = term;
    const sources = [lock.signal, this.stopping.signal];
    if (sources.some((source) => source.aborted)) return;
    const listening = sources.map((source) => onAbort(source, () => term.abort(source.reason)));
    this.term = signal;
    try {
      await this.work({ signal, fence: lock.fence, assertHeld: () => lock.assertHeld() });
      if (!signal.aborted) await once(signal, 'abort');
    } finally {
      term.abort();
      for (const stopListening of listening) stopListening();
    }
  }
}
