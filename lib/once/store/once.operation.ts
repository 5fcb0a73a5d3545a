import type { Replicas } from '../../common/checks.js';
import type { Operation } from '../../redis/batch/batch-script.js';

/** Indexes into ACTIONS in `lua/parts/actions.lua`. */
export const OnceAction = { begin: 1, renew: 2, finish: 3, forget: 4, inspect: 5 } as const;

/** What an operation does, and its numbers. Operations in a row often share them. */
export class Terms {
  constructor(
    readonly action: (typeof OnceAction)[keyof typeof OnceAction],
    /** The lease. */
    readonly ms = 0,
    /** How long the record is kept after the run, or after its lease. */
    readonly keep = 0,
    /** To begin, whether an abandoned run is run again. To finish, whether the key is given back. */
    readonly rerun = false,
    /** Of the run that is renewed or finished. With them it puts back a record that Redis has lost. */
    readonly attempt = 0,
    readonly generation = 0,
  ) {}
}

/** As in `lua/parts/actions.lua`: an outcome that is kept for less is also handed to its waiters. */
export const HAND_OVER_MS = 30_000;

export const REUSED = -1;
export const UNKNOWN = -3;
export const STARTED = 1;
export const BUSY = 2;
export const PAUSED = 3;

/** A positive number is the generation in which a first attempt has started. A string is an outcome. */
export type BeginResult =
  | number
  | string
  | [typeof STARTED, generation: number, attempt: number]
  | [typeof BUSY, leaseLeftMs: number, token: string]
  | [typeof PAUSED, ms: number];

/** Times are Redis's. 0 if the record is not abandoned. */
export type Inspection = 0 | [attempt: number, since: number, leaseEnd: number];

/** Who hears the result. The operation did not run before `sentAt`, from which a lease counts. */
export interface Receiver {
  answered(result: unknown, sentAt: number): void;
  failed(error: Error): void;
}

/** A batch's reply has only one entry if that is every operation's. */
const resultAt = (reply: readonly unknown[], at: number) => reply[reply.length === 1 ? 0 : at];

export class OnceOperation implements Operation {
  /** Set by a store whose replies can stand for errors. */
  reader: { errorIn(result: unknown): Error | undefined } | undefined = undefined;

  constructor(
    readonly terms: Terms,
    readonly key: string,
    readonly token: string,
    readonly fingerprint: string,
    /** To begin, the token of the run that was waited for. To finish, the outcome. */
    readonly extra: string,
    readonly replicas: Replicas,
    readonly receiver: Receiver,
  ) {}

  /** A start, and every change that its caller goes on to rely on. */
  needsReplicas(reply: readonly unknown[], at: number): boolean {
    const result = resultAt(reply, at);
    if (typeof result === 'number') return result > 0;
    return this.terms.action !== OnceAction.begin || (result as unknown[])[0] === STARTED;
  }

  settle(reply: readonly unknown[], at: number, sentAt: number): void {
    const result = resultAt(reply, at);
    const error = this.reader?.errorIn(result);
    if (error) this.receiver.failed(error);
    else this.receiver.answered(result, sentAt);
  }

  fail(error: Error): void {
    this.receiver.failed(error);
  }
}
