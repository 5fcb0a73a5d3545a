import type { Redis } from 'ioredis';
import type { Replicas } from '../checks.js';
import { ConfigurationError } from '../errors.js';
import { errorCode, isReplyError } from './replies.js';

/** How old the count of replicas may be when a write relies on it. */
const COUNT_MAX_AGE_MS = 100;
/** `WAIT` blocks its connection, so it is sent in short turns that let other requests through. */
const WAIT_TURN_MS = 25;

/** A write that waits for replicas. */
export interface Unconfirmed {
  /** How many acknowledgements it lacks at least; 0 once it no longer waits. */
  wanted(): number;
  confirmed(acknowledgements: number): void;
  interrupted(error: Error): void;
}

/** The replicas of the server behind one connection. */
export class Replication {
  /** The number of replicas that are online, or why it cannot be known. */
  private count: number | Error = 1;
  private countedAt = -Infinity;
  private waiting: Unconfirmed[] = [];
  private busy = false;

  constructor(private readonly link: { readonly client: Redis }) {}

  forget(): void {
    this.count = 1;
    this.countedAt = -Infinity;
  }

  /** Call before a write, whose reply then finds the count fresh: replies come in order. */
  refresh(now: number): void {
    if (now - this.countedAt < COUNT_MAX_AGE_MS) return;
    this.countedAt = now;
    void this.recount();
  }

  recount(): Promise<void> {
    return this.link.client.info('replication').then(
      (info) => {
        this.count = info.match(/^slave\d+:.*state=online/gm)?.length ?? 0;
      },
      (error: Error) => {
        this.forget();
        if (!isReplyError(error) || !['NOPERM', 'ERR'].includes(errorCode(error.message))) return;
        this.count = new ConfigurationError(
          `"replicas" is 'auto', but Redis does not tell how many it has (${error.message}). ` +
            'Set "replicas" to a number, or allow the INFO command.',
        );
      },
    );
  }

  /** The acknowledgements that `replicas` asks for on this server. */
  needed(replicas: Replicas): number | Error {
    if (replicas !== 'auto') return replicas;
    return typeof this.count === 'number' ? Math.min(this.count, 1) : this.count;
  }

  /** Reports acknowledgements of all that this connection has written so far. */
  confirm(write: Unconfirmed): void {
    this.waiting.push(write);
    if (!this.busy) this.takeTurn();
  }

  private takeTurn(): void {
    const writes = this.waiting.filter((write) => write.wanted() > 0);
    this.waiting = [];
    this.busy = writes.length > 0;
    if (!this.busy) return;
    const least = writes.reduce((n, write) => Math.min(n, write.wanted()), Infinity);
    this.refresh(performance.now());
    this.link.client.wait(least, WAIT_TURN_MS).then(
      (acknowledgements) => {
        for (const write of writes) write.confirmed(acknowledgements);
        this.waiting.push(...writes);
        this.takeTurn();
      },
      (error: Error) => {
        // A WAIT on the next connection would not cover what this one wrote.
        const cut = [...writes, ...this.waiting.splice(0)];
        this.busy = false;
        for (const write of cut) write.interrupted(error);
      },
    );
  }
}
