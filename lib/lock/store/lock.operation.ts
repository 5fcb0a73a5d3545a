import type { Replicas } from '../../common/checks.js';
import { RedisRefusedError, RedisUnavailableError } from '../../common/errors.js';
import type { Operation } from '../../redis/batch/batch-script.js';
import { UNAVAILABLE_STATES } from '../../redis/connection/replies.js';

/** The names in ACTIONS in `lua/parts/actions.lua`, and one that `lua/lock.lua` answers itself. */
export const LockAction = {
  acquire: 'acquire',
  renew: 'renew',
  release: 'release',
  downgrade: 'downgrade',
  adopt: 'adopt',
  forceRelease: 'force_release',
  inspect: 'inspect',
  repair: 'repair',
  contend: 'contend',
  stepBack: 'step_back',
  readGeneration: 'read_generation',
} as const;

export type LockAction = (typeof LockAction)[keyof typeof LockAction];

/** The `extra` of an acquire is one of these, or the waiter's ticket. */
export const DO_NOT_QUEUE = 0;
export const NEW_TICKET = 1;

/** An acquire gives a fence, one of these, or `Deferred`. */
export const BUSY = 0;
export const OTHER_KIND = -1;
const FULL = -2;
const UNDECLARED = -3;
const EVICTS = -4;

/**
 * Not now. `ticket` is 0 if it is not in the queue, `nextMs` is when a lease or the pause after lost
 * data ends, and `rejoined` is 1 if it was not in the queue before. `mark` is 0, or that of a
 * `Heartbeat`. A quorum's server adds the holder's token.
 */
export type Deferred = [
  ticket: number,
  nextMs: number,
  rejoined: number,
  paused: number,
  mark?: number,
  holder?: string,
];

export type Inspection = [
  holders: number,
  ttlMs: number,
  waiting: number,
  permits: number,
  used: number,
  fence: number,
  /** At most as many as the operation's `ms`. */
  owners: [token: string, fence: number, sinceMs: number][],
];

/** That of a slot's data, and what is left of the pause with which it began. */
export type Generation = [generation: number, pauseMs: number];

export type LockResult = number | Deferred | Inspection | Generation;

/** The operation did not run before `sentAt`, from which a lease therefore counts. */
type Done = (result: LockResult, sentAt: number) => void;
type Fail = (error: Error) => void;

/** What an operation needs from the store that sent it to Redis. */
export interface Sender {
  /** The greatest fence that this process has had from the server. */
  fence: number;
  /** Sends it with the lock's sorted sets declared. */
  resend(operation: LockOperation): void;
  evictionError(): Error;
}

export class LockOperation implements Operation {
  sender: Sender | undefined = undefined;
  /** What is to follow it may have been sent, so it must not be sent again. Nobody hears of it then. */
  withdrawn = false;
  /** For a waiter on a quorum: when it joined its process's line, as a `performance.now()`. */
  linedUpAt: number | undefined = undefined;

  constructor(
    readonly action: LockAction,
    readonly key: string,
    readonly token: string,
    readonly ms: number,
    /** A ticket for an acquire, the holder's fence for a renewal, the old token for an adoption. */
    public extra: number | string,
    readonly replicas: Replicas,
    readonly done: Done,
    readonly fail: Fail,
  ) {}

  /** Frees a lock, or a place in its queue. Others stay out for `keepMs` more, if that is positive. */
  static release(key: string, token: string, keepMs: number, done: Done, fail: Fail) {
    const ms = Math.max(0, Math.ceil(keepMs));
    return new LockOperation(LockAction.release, key, token, ms, 0, 0, done, fail);
  }

  /** Whether it asks for something new, as opposed to keeping or freeing what was given. */
  get isNew(): boolean {
    const asks = this.action === LockAction.acquire || this.action === LockAction.contend;
    return asks && (this.extra as number) <= NEW_TICKET;
  }

  /** A release that a failover undoes would block the lock for the rest of its lease. */
  get failsIfUnreplicated(): boolean {
    return this.action === LockAction.release;
  }

  needsReplicas(reply: readonly unknown[], at: number): boolean {
    const result = reply[at];
    return typeof result === 'number' && result > 0;
  }

  settle(reply: readonly unknown[], at: number, sentAt: number): void {
    const result = reply[at] as LockResult | string;
    if (typeof result === 'string') this.fail(new RedisRefusedError(result));
    else if (result === EVICTS) this.fail(this.sender!.evictionError());
    else if (result === FULL) {
      this.fail(new RedisUnavailableError('not-run', UNAVAILABLE_STATES.get('OOM')!));
    } else if (typeof result === 'object' && result[0] === UNDECLARED) {
      this.extra = result[1] || this.extra;
      if (!this.withdrawn) this.sender!.resend(this);
    } else {
      const { sender, action } = this;
      const fence = action === LockAction.renew ? this.extra : result;
      if (sender && typeof fence === 'number' && fence > sender.fence) sender.fence = fence;
      this.done(result, sentAt);
    }
  }
}

/**
 * Writes operations in runs of like ones, as `lua/lock.lua` describes them.
 * @param shared The keys that several of them name, with their indexes in KEYS.
 */
export function encodeRuns(
  operations: readonly LockOperation[],
  shared: ReadonlyMap<string, number>,
): string {
  const indexOf = (key: string) => (shared.size > 0 && shared.get(key)) || '';
  let text = '';
  for (let at = 0; at < operations.length;) {
    const { action, key, ms, extra } = operations[at]!;
    const index = indexOf(key);
    const first = at;
    let tokens = '';
    for (let one; (one = operations[at]); at++) {
      if (one.action !== action || one.ms !== ms || one.extra !== extra) break;
      if (indexOf(one.key) !== index) break;
      tokens += `${one.token}\0`;
    }
    text += `${action}\0${ms}\0${extra}\0${index}\0${at - first}\0${tokens}`;
  }
  return text;
}
