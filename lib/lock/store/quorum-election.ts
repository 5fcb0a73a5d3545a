import { setTimeout as sleep } from 'node:timers/promises';
import { BUSY, DO_NOT_QUEUE, LockAction, NEW_TICKET } from './lock.operation.js';
import type { Deferred, LockOperation, LockResult } from './lock.operation.js';
import { amend, broadcast, isPositive, majorityOf, poll } from './quorum-tally.js';
import type { Motion, Tally } from './quorum-tally.js';
import type { ServerStore } from './server.store.js';

/** How many split votes a call that does not wait goes through before it takes the lock for busy. */
const MAX_ROUNDS = 8;

/** A contender's place in the servers' queues. */
interface Contender {
  /** A `performance.now()`. */
  readonly arrivedAt: number;
  /** The same on every server. 0 until its first vote has failed. */
  ticket: number;
}

export type Vote = [result: LockResult, sentAt: number];

const refusalsOf = ({ answers }: Tally) => answers.filter(Array.isArray) as Deferred[];

/** How a contender wins a lock on a majority of servers. See also `lua/parts/quorum.lua`. */
export class QuorumElection {
  constructor(private readonly servers: readonly ServerStore[]) {}

  /** One vote for a caller that waits. If it fails, the caller is in line on every server. */
  async queue(motion: LockOperation): Promise<Vote> {
    const ticket = motion.extra as number;
    const contender = { arrivedAt: motion.linedUpAt!, ticket: ticket === NEW_TICKET ? 0 : ticket };
    const tally = await this.vote(motion, ticket);
    const won = await this.confirm(motion, tally);
    if (won) return won;
    this.stepBack(motion, contender, tally);
    const nextMs = Math.min(...refusalsOf(tally).map(([, ms]) => Math.max(ms, 1)));
    return [this.pause(tally, contender.ticket) ?? [contender.ticket, nextMs, 0, 0], 0];
  }

  /** For a caller that does not wait. A split vote is not "busy": nobody may have the lock. */
  async try(motion: Motion): Promise<Vote> {
    const contender = { arrivedAt: performance.now(), ticket: 0 };
    for (let round = 1; ; round++) {
      const tally = await this.vote(motion, contender.ticket || DO_NOT_QUEUE);
      const won = await this.confirm(motion, tally);
      if (won) return won;
      const pause = this.pause(tally, 0);
      if (pause || round === MAX_ROUNDS || this.hasWinner(tally)) return this.giveUp(motion, pause);
      this.stepBack(motion, contender, tally);
      await sleep(Math.random() * 2 ** round);
    }
  }

  async adopt(motion: Motion): Promise<Vote> {
    const tally = await poll(this.servers, motion, { patient: true });
    return (await this.confirm(motion, tally)) ?? this.giveUp(motion, this.pause(tally, 0));
  }

  private vote(motion: Motion, ticket: number): Promise<Tally> {
    return poll(this.servers, amend(motion, LockAction.contend, ticket));
  }

  /**
   * The fence is the greatest that the majority gave, and is written back to a majority that still
   * holds the lock. Any later majority shares a server with that one, and so gives a greater fence.
   */
  private async confirm(motion: Motion, { verdict, answers }: Tally): Promise<Vote | undefined> {
    if (verdict !== 'yes') return undefined;
    const fence = Math.max(...answers.filter(isPositive));
    const patient = motion.action === LockAction.adopt;
    const renewal = amend(motion, LockAction.renew, fence);
    const second = await poll(this.servers, renewal, { patient });
    return second.verdict === 'yes' ? [fence, second.sentAt] : undefined;
  }

  /** Fences and tickets are a server's microseconds, so the wait in this process can be deducted. */
  private stepBack(motion: Motion, contender: Contender, { answers }: Tally): void {
    if (!contender.ticket) {
      const numbers = answers.map((answer) => (typeof answer === 'number' ? answer : answer[0]));
      const latest = Math.max(...numbers) || Date.now() * 1000;
      contender.ticket = latest - Math.round((performance.now() - contender.arrivedAt) * 1000);
    }
    broadcast(this.servers, amend(motion, LockAction.stepBack, contender.ticket));
  }

  private giveUp(motion: Motion, pause: Deferred | undefined): Vote {
    broadcast(this.servers, { ...motion, action: LockAction.release, ms: 0, extra: 0 });
    return [pause ?? BUSY, 0];
  }

  private hasWinner(tally: Tally): boolean {
    const holders = refusalsOf(tally).map(([, , , , , holder]) => holder);
    const votesFor = (holder?: string) => holders.filter((other) => other === holder).length;
    return holders.some((holder) => holder && votesFor(holder) >= majorityOf(this.servers));
  }

  /** Servers that pause after lost data have not said that the lock is busy. */
  private pause(tally: Tally, ticket: number): Deferred | undefined {
    const refusals = refusalsOf(tally);
    if (refusals.length === 0 || refusals.some(([, , , paused]) => !paused)) return undefined;
    return [ticket, Math.min(...refusals.map(([, ms]) => ms)), 0, 1];
  }
}
