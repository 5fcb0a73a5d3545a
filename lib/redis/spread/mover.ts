import { randomUUID } from 'node:crypto';
import type { ConnectionManager } from '../connection-manager.js';
import { childrenOf } from '../key-space.js';
import type { Carrier } from './carrier.js';
import { SLOT_WIDE } from './names.js';
import { scanSlot } from './slot-scan.js';

/** How long others leave a slot to a process that has died while emptying it. */
const CLAIM_MS = 5000;

/** Carries over the keys that no call asks for, so that the slots of format 1 can be forgotten. */
export class Mover {
  private readonly id = randomUUID();

  constructor(
    private readonly manager: ConnectionManager,
    private readonly carrier: Carrier,
  ) {}

  /** Empties a retired slot. False if another process is at it, or it is moving to another node. */
  async empty(parent: number): Promise<boolean> {
    const { carrier } = this;
    const claim = () => carrier.claim(parent, this.id, CLAIM_MS);
    const carryAll = async (names: string[]) => {
      await carrier.drop(parent, await carrier.carryEach(names));
      return claim();
    };
    if (!(await claim())) return false;
    // No key may be added behind the scan.
    await carrier.mark(parent, 'moving');
    if (!(await scanSlot(this.manager, parent, '', carryAll))) return false;
    const close = async (slot: number) => {
      await carrier.carry(slot, SLOT_WIDE);
      await carrier.mark(slot, 'moved');
    };
    await Promise.all(childrenOf(parent).map(close));
    await carrier.mark(parent, 'moved');
    return true;
  }
}
