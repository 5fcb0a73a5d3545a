import { RedisUnavailableError } from '../../common/errors.js';
import type { Argument, BatchScript, Operation } from '../batch/batch-script.js';
import type { ConnectionGroup } from '../connection/connection-group.js';
import { parentOf } from '../key-space.js';
import { clearTimeout, now, setImmediate, setTimeout, shared } from '../timers.js';
import { ownerOf, SLOT_WIDE, withSets } from './names.js';

const IDLE_POLL_MS = 2;

const notRun = (cause?: Error) =>
  new RedisUnavailableError('not-run', 'the keys of the call could not be spread in time', cause);

export interface Call {
  readonly script: BatchScript<Operation>;
  readonly operation: Operation;
  /** When its timeout began. */
  readonly since: number;
  /** Unset once it has left the detour. */
  timer: NodeJS.Timeout | undefined;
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
  /** Set while operations are being rerouted. */
  private sentBackSince: number | undefined;

  constructor(private readonly group: ConnectionGroup) {}

  /** Takes the operations of a batch that began at `since`, and has found its slot retired. */
  reroute<Op extends Operation>(
    script: BatchScript<Op>,
    operations: readonly Op[],
    since: number,
  ): void {
    this.group.deployment.keys.advance('spreading');
    this.sentBackSince = since;
    for (const operation of operations) script.reroute!(operation);
    this.sentBackSince = undefined;
  }

  /** Whether the operation has to wait. It is then enqueued or failed later. */
  holds(script: BatchScript<Operation>, slot: number, operation: Operation): boolean {
    const { group, sentBackSince } = this;
    const { format } = group.deployment.keys;
    const parent = format !== 1 && script.reroute ? parentOf(slot) : undefined;
    if (parent === undefined) return false;
    let waiting = this.waiting.get(slot);
    if (!waiting) {
      if (format === 2 && !sentBackSince && group.isIdle(parent)) return false;
      this.waiting.set(slot, (waiting = { sentBack: [], later: [] }));
      shared(() => setImmediate(() => void this.drain(slot, parent)));
    }
    const call: Call = { script, operation, since: sentBackSince ?? now(), timer: undefined };
    const giveUp = () => this.fail(call, notRun());
    call.timer = shared(() =>
      setTimeout(giveUp, Math.max(Math.ceil(call.since + group.timeoutMs - now()), 1)),
    );
    (sentBackSince ? waiting.sentBack : waiting.later).push(call);
    return true;
  }

  private async drain(slot: number, parent: number): Promise<void> {
    const { group } = this;
    const { sentBack, later } = this.waiting.get(slot)!;
    const isWaiting = ({ timer }: Call) => timer !== undefined;
    while (sentBack.length + later.length > 0) {
      while (!group.isIdle(parent)) await new Promise((done) => setTimeout(done, IDLE_POLL_MS));
      const calls = [...sentBack.splice(0), ...later.splice(0)].filter(isWaiting);
      await this.carryFor(slot, calls).catch((cause: Error) => {
        const error = cause instanceof RedisUnavailableError ? notRun(cause) : cause;
        for (const call of calls) this.fail(call, error);
      });
      const ready = calls.filter(isWaiting);
      for (const call of ready) this.release(call);
      if (ready.length > 0) group.sendHeld(slot, ready);
    }
    this.waiting.delete(slot);
  }

  private async carryFor(slot: number, calls: readonly Call[]): Promise<void> {
    const { keys, spreader } = this.group.deployment;
    if (keys.format === 2) return;
    const carried = await spreader.carrier.carry(slot, this.namesIn(slot, calls));
    // What this leaves, the mover finds.
    spreader.carrier.drop(parentOf(slot)!, carried).catch(() => {});
  }

  private release(call: Call): void {
    clearTimeout(call.timer);
    call.timer = undefined;
  }

  private fail(call: Call, error: Error): void {
    if (!call.timer) return;
    this.release(call);
    this.group.deployment.pending--;
    call.operation.fail(error);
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
