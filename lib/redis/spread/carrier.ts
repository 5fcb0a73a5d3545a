import { lua } from '../batch/batch-script.js';
import type { Argument } from '../batch/batch-script.js';
import type { ConnectionManager } from '../connection-manager.js';
import type { ConnectionGroup } from '../connection/connection-group.js';
import type { UseOptions } from '../connection/single-request.js';
import { parentOf, spreadSlotFor } from '../key-space.js';
import { SPREAD_LUA } from '../lua.generated.js';
import { runScript } from '../migration/run-script.js';
import { INDEXES, ownerOf, SLOT_WIDE } from './names.js';

const SPREAD = lua(SPREAD_LUA);
/** Keys in one script call, which then holds Redis for a few milliseconds. */
const KEYS_PER_STEP = 256;
const UNCAPPED = { uncapped: true };
/** The next step builds on this one, so a failover must not undo it. */
const REPLICATED: UseOptions<unknown> = { ...UNCAPPED, replicas: 'auto', wrote: () => true };

const inSteps = (names: readonly string[]) =>
  Array.from({ length: Math.ceil(names.length / KEYS_PER_STEP) }, (_, i) =>
    names.slice(i * KEYS_PER_STEP, (i + 1) * KEYS_PER_STEP),
  );

type Stage = 'moving' | 'moved' | 'done';

/** Runs the steps of `lua/spread.lua`. Keys are given by their names within a slot. */
export class Carrier {
  /** Its own, because waiting for replicas blocks a connection. */
  private group: ConnectionGroup | undefined;

  constructor(private readonly manager: ConnectionManager) {}

  async mark(slot: number, stage: Stage): Promise<void> {
    await this.run(slot, ['mark', stage], [], REPLICATED);
  }

  /** Whether this process is the one to empty the slot. That only saves work: several may. */
  async claim(slot: number, processId: string, ms: number): Promise<boolean> {
    return (await this.run(slot, ['claim', processId, ms], ['spread:mover'])) === 1;
  }

  /**
   * After this, a slot of format 2 has those of these keys that its parent, now retired, had. Gives
   * their names.
   */
  async carry(slot: number, names: readonly string[]): Promise<string[]> {
    return (await Promise.all(inSteps(names).map((some) => this.step(slot, some)))).flat();
  }

  /** Carries each key that has an owner to that owner's slot. */
  async carryEach(names: readonly string[]): Promise<string[]> {
    const bySlot = new Map<number, string[]>();
    for (const name of names) {
      const owner = ownerOf(name);
      if (owner === undefined) continue;
      const slot = spreadSlotFor(owner);
      if (!bySlot.get(slot)?.push(name)) bySlot.set(slot, [name]);
    }
    return (await Promise.all(Array.from(bySlot, ([slot, own]) => this.carry(slot, own)))).flat();
  }

  /** Deletes keys that have been carried, but for those that other slots need as well. */
  async drop(parent: number, names: readonly string[]): Promise<void> {
    const steps = inSteps(names.filter((name) => !SLOT_WIDE.includes(name)));
    await Promise.all(steps.map((some) => this.run(parent, ['drop'], some)));
  }

  private async step(slot: number, names: readonly string[]): Promise<string[]> {
    const copies = (await this.run(parentOf(slot)!, ['export'], names, REPLICATED)) as Buffer[];
    const found = names.filter((_, i) => copies[i]?.length);
    const filled = copies.filter(({ length }) => length > 0);
    if (found.length > 0) await this.run(slot, ['import', ...filled], found, REPLICATED);
    return [...found, ...(await this.carry(slot, names.slice(copies.length)))];
  }

  private run(
    slot: number,
    args: readonly Argument[],
    names: readonly string[],
    options: UseOptions<unknown> = UNCAPPED,
  ): Promise<unknown> {
    const { manager } = this;
    const all = ['spread', 'spread:copied', ...INDEXES, ...names];
    const keys = all.map((name) => manager.keys.keyIn(slot, name));
    return runScript((this.group ??= manager.openGroup()), slot, SPREAD, keys, args, options);
  }
}
