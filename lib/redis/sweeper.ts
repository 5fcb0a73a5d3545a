import { Logger } from '@nestjs/common';
import { RedisRefusedError } from '../common/errors.js';
import { lua } from './batch/batch-script.js';
import type { ConnectionManager } from './connection-manager.js';
import { SWEEP_LUA } from './lua.generated.js';
import { runScript } from './migration/run-script.js';
import { repeatUntilClosed, slotsInRound } from './background.js';

const SWEEP = lua(SWEEP_LUA);
const ROUND_MS = 2000;
/** Keys in one script call, which then holds Redis for about a millisecond. */
const KEYS_PER_STEP = 256;
/** If the package has more slots than this, they take turns. */
const OWN_PER_ROUND = 16;
const WATCHED_PER_ROUND = 256;
const PATROLLED_PER_ROUND = 16;
const SLOTS = 16_384;

/**
 * Deletes the keys of one index when their time is up: see `lua/expiries.lua`. It reads only what
 * is due, so its cost does not depend on how many keys there are. Every process sweeps for all.
 */
export class Sweeper {
  /** Slots in which this process has written, in the order of their next visits. */
  private readonly watched = new Set<number>();
  /** By slot, Redis's time at the last visit. */
  private readonly visitedAt = new Map<number, number>();
  private patrolled = Math.floor(Math.random() * SLOTS);
  private rounds = Math.floor(Math.random() * SLOTS);
  private busy = false;
  private warned = false;

  /** @param anySlot Whether the keys lie beside users' keys, and not only in the package's slots. */
  constructor(
    private readonly manager: ConnectionManager,
    private readonly kind: string,
    private readonly anySlot = false,
  ) {}

  indexIn(slot: number): string {
    return this.manager.keys.keyIn(slot, `expiries:${this.kind}`);
  }

  /** Sweeps from now until the connections close. */
  start(): void {
    repeatUntilClosed(this.manager, ROUND_MS, () => void this.round());
  }

  /** Has a slot that is not one of the package's own visited until its index is empty. */
  watch(slot: number): void {
    this.watched.add(slot);
  }

  private async round(): Promise<void> {
    if (this.busy) return;
    this.busy = true;
    const { slots } = this.manager.keys;
    const visits = new Set(slotsInRound(slots, OWN_PER_ROUND, this.rounds++));
    for (const slot of this.watched) {
      if (visits.add(slot).size >= WATCHED_PER_ROUND) break;
    }
    // What a dead process has left, in a slot that no living one uses.
    for (let i = 0; this.anySlot && slots.length > 1 && i < PATROLLED_PER_ROUND; i++) {
      visits.add(this.patrolled++ % SLOTS);
    }
    await Promise.all(Array.from(visits, (slot) => this.visit(slot)));
    this.busy = false;
  }

  private async visit(slot: number): Promise<void> {
    const index = this.indexIn(slot);
    this.watched.delete(slot);
    try {
      const dueBy = await this.dueBy(slot);
      while ((await this.step(slot, index, dueBy)) > 0);
      if (!this.anySlot || !(await this.manager.main.ask(slot, (c) => c.exists(index), [index])))
        return;
    } catch (error) {
      if (error instanceof RedisRefusedError && !this.warned) {
        this.warned = true;
        new Logger('Interlock').warn(`Expired ${this.kind} cannot be deleted. ${error.detail}`);
      }
    }
    if (this.anySlot) this.watched.add(slot);
  }

  /**
   * In the package's own slots, a key goes only if it was already due at the last visit. After a
   * jump of the clock, a living holder thus has a round in which to renew its lock.
   */
  private async dueBy(slot: number): Promise<number> {
    const [seconds, micros] = await this.manager.main.ask(slot, (client) => client.time());
    const time = Number(seconds) * 1000 + Number(micros) / 1000;
    if (this.anySlot) return time;
    const last = this.visitedAt.get(slot) ?? 0;
    this.visitedAt.set(slot, time);
    return Math.min(last, time);
  }

  private async step(slot: number, index: string, dueBy: number): Promise<number> {
    const { main } = this.manager;
    const due = await main.ask(
      slot,
      (c) => c.zrangebyscore(index, '-inf', dueBy, 'LIMIT', 0, KEYS_PER_STEP),
      [index],
    );
    if (due.length === 0) return 0;
    return Number(await runScript(main, slot, SWEEP, [index, ...due]));
  }
}
