import { createHash } from 'node:crypto';
import type { Replicas } from '../../common/checks.js';
import type { Connection } from '../connection/connection.js';
import type { Cost } from '../connection/cost.js';
import type { RedisKey } from '../user-keys.js';

export type Argument = string | number | Buffer;

/** One caller's share of a batch. Exactly one of `settle` and `fail` is called; neither throws. */
export interface Operation {
  /** How many entries of the reply are this operation's. One by default. */
  readonly width?: number;
  /** The app's own keys that it names. Operations that share one run in the order of their calls. */
  readonly keys?: readonly RedisKey[];
  /** About how large its arguments are, if the user chooses them. */
  readonly bytes?: number;
  /** The acknowledgements that its result may need. */
  readonly replicas?: Replicas;
  /** Whether this result needs them. Required with `replicas`. */
  needsReplicas?(reply: readonly unknown[], at: number): boolean;
  /**
   * It does not wait for replicas, but `fail` follows `settle` if the connection is lost before one
   * is known to have the write. For a lock's release, which is urgent and safe to repeat.
   */
  readonly failsIfUnreplicated?: boolean;
  /** Its entries start at `reply[at]`. It did not run before `sentAt`, a `performance.now()`. */
  settle(reply: readonly unknown[], at: number, sentAt: number): void;
  fail(error: Error): void;
}

/** A Lua script that ends in `serve` (see `lua/batch.lua`), and how to put operations to it. */
export interface BatchScript<Op extends Operation> {
  readonly lua: Lua;
  /** Strings in the reply arrive as Buffers. */
  readonly binary?: boolean;
  /**
   * Set for the user's code, which may be slow. Its batches are sized by this and may stop early.
   * Their reply has an entry for each call that ran, and then the microseconds taken, or -1.
   */
  readonly cost?: Cost;
  /** It waits while its slot moves. Any other must declare every key that it touches. */
  readonly staysPut?: boolean;
  /** It changes nothing, so its batches need no receipt and may run twice. */
  readonly onlyReads?: boolean;
  /** Each operation is a batch of its own. */
  readonly alone?: boolean;
  /** Appends to `keys` and `args`, after what `lua/batch.lua` itself reads. Must not throw. */
  encode(
    operations: readonly Op[],
    keys: Argument[],
    args: Argument[],
    slot: number,
    mayStop: boolean,
  ): void;
  /** Whether this error of the Lua's is the fault of one operation, and came before any write. */
  blamesOne?(error: Error): boolean;
  /** Set if `slotFor` places its operations. Submits one again whose slot was retired before it ran. */
  reroute?(operation: Op): void;
  /** Gives a last argument, afresh for each copy that is sent. */
  stamp?(connection: Connection, slot: number): string;
}

export interface Lua {
  readonly source: string;
  readonly sha: string;
}

export function lua(source: string): Lua {
  return { source, sha: createHash('sha1').update(source).digest('hex') };
}
