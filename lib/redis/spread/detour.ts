import { RedisUnavailableError } from '../../common/errors.js';
import type { Argument, BatchScript, Operation } from '../batch/batch-script.js';
import type { ConnectionGroup } from '../connection/connection-group.js';
import { parentOf } from '../key-space.js';
import { setImmediate, setTimeout, shared } from '../timers.js';
import { ownerOf, SLOT_WIDE, withSets } from './names.js';

const IDLE_POLL_MS = 2;

interface Call {
  readonly script: BatchScript<Operation>;
  readonly operation: Operation;
}

/** The calls that wait to enter one slot of format 2. Those that were sent back were made first. */
interface Waiting {
  readonly sentBack: Call[];
  readonly later: Call[];
}

/**
 * Keeps a group's calls going, and in order, while the Cluster is spread. A call for a slot of format
 * 2 waits until the batches for the slot's parent have ended, and its keys have been carried over.
 */
export class Detour {
  private readonly waiting = new Map<number, Waiting>();
  private rerouting = false;

  constructor(private readonly group: ConnectionGroup) {}

  /** Takes the operations of a batch that has found its slot retired. */
  reroute<Op extends Operation>(script: BatchScript<Op>, operations: readonly Op[]): void {
    this.group.deployment.keys.advance('spreading');
    this.rerouting = true;
    for (const operation of operations) script.reroute!(operation);
    this.rerouting = false;
  }

  /** Whether the operation has to wait. It is then enqueued or failed later. */
  holds(script: BatchScript<Operation>, slot: number, operation: Operation): boolean {
    const { format } = this.group.deployment.keys;
    const parent = format !== 1 && script.reroute ? parentOf(slot) : undefined;
    if (parent === undefined) return false;
    let waiting = this.waiting.get(slot);
    if (!waiting) {
      if (format === 2 && this.group.isIdle(parent)) return false;
      this.waiting.set(slot, (waiting = { sentBack: [], later: [] }));
      shared(() => setImmediate(() => void this.drain(slot, parent)));
    }
    (this.rerouting ? waiting.sentBack : waiting.later).push({ script, operation });
    return true;
  }

  private async drain(slot: number, parent: number): Promise<void> {
    const { group } = this;
    const { deployment } = group;
    const { sentBack, later } = this.waiting.get(slot)!;
    const takeAll = () => [...sentBack.splice(0), ...later.splice(0)];
    while (sentBack.length + later.length > 0) {
      while (!group.isIdle(parent)) await new Promise((done) => setTimeout(done, IDLE_POLL_MS));
      const calls = takeAll();
      try {
        if (deployment.keys.format !== 2)
          await deployment.spreader.carrier.carry(slot, this.namesIn(slot, calls));
      } catch (cause) {
        const error =
          cause instanceof RedisUnavailableError
            ? new RedisUnavailableError('not-run', 'its keys could not be spread', cause)
            : (cause as Error);
        // Those that came meanwhile would otherwise wait for two timeouts.
        for (const { operation } of [...calls, ...takeAll()]) {
          deployment.pending--;
          operation.fail(error);
        }
        continue;
      }
      for (const { script, operation } of calls) group.enqueue(script, slot, operation);
    }
    this.waiting.delete(slot);
  }

  /** The keys that these calls may touch, whichever batches they end up in. */
  private namesIn(slot: number, calls: readonly Call[]): string[] {
    const { length } = this.group.deployment.keys.keyIn(slot, '');
    const names = new Set<string>();
    for (const { script, operation } of calls) {
      // The first key is the receipt's place.
      const keys: Argument[] = [''];
      script.encode([operation], keys, [], slot, true);
      for (const key of keys) names.add(String(key).slice(length));
    }
    const isState = (name: string) => SLOT_WIDE.includes(name) || ownerOf(name) !== undefined;
    return [...new Set([...names].filter(isState).flatMap(withSets))];
  }
}
