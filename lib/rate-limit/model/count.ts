import type { Policy } from '../policy.js';
import { startAlgorithm } from './algorithms.js';
import type { Algorithm } from './algorithms.js';

/** A state this far ahead of the clock shows that the clock has stepped back. */
const AHEAD = 1000;
/** A debt grows no further, so that every sum stays exact. */
const MAX_USED = 4e15;

/** One limit's state for one subject, as in `lua/parts/state.lua`. Times are in microseconds. */
export class Count {
  blockedUntil = 0;
  /** That of the latest call. */
  policy!: Policy;
  /** How much of what is in use is attempts that have not ended. */
  running = 0;
  private algorithm: Algorithm | undefined;
  /** When the count last rose from zero. An earlier charge has nothing left to refund. */
  private since = 0;
  /** The latest time that it has seen. */
  private time = 0;
  private resets = 0;

  /** Names a charge that is made now. Each reset adds 1, which sets apart the charges before it. */
  get stamp(): number {
    return this.time + this.resets;
  }

  get used(): number {
    return this.algorithm?.used ?? 0;
  }

  advance(now: number): void {
    const step = this.time - now;
    if (step > AHEAD) {
      this.algorithm?.stepBack(step, now);
      this.blockedUntil -= step;
      this.since -= step;
      this.time = now;
    }
    this.time = Math.max(this.time, now);
    this.algorithm?.advance(now);
  }

  /** When that much more will be free, or all that is in use if that is less. */
  freeAt(amount: number, now: number): number {
    amount = Math.min(amount, this.used);
    return amount > 0 ? this.algorithm!.freeAt(amount) : now;
  }

  charge(cost: number, policy: Policy): void {
    if (this.used === 0) this.algorithm = startAlgorithm(policy, (this.since = this.time));
    cost = Math.min(cost, MAX_USED - this.used);
    if (cost > 0) this.algorithm!.charge(cost, this.time, policy);
  }

  refund(cost: number, stamp: number): void {
    const time = stamp - this.resets;
    const isCounted = time >= this.since && time <= this.time + 2 * AHEAD;
    if (cost > 0 && isCounted) this.algorithm?.refund(cost, time);
  }

  reset(): void {
    this.algorithm = undefined;
    this.blockedUntil = 0;
    this.resets++;
  }
}
