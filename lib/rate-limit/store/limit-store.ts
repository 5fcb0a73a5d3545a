import type { Policy } from '../policy.js';

/** One limit's part in a call. The store fills in the answer. */
export class Check {
  /** How long the caller waits for capacity. A denial that it waits out brings no penalty. */
  waitMs = 0;
  remaining = 0;
  resetMs = 0;
  /** 0 if the cost fits, and `Infinity` if it never can. */
  retryAfterMs = 0;
  /** When it was charged, on the store's own clock. A refund names this. */
  stamp = 0;
  /** The store that holds the charge, until it is refunded. */
  chargedIn: LimitStore | undefined = undefined;
  /** Redis was unavailable and the policy lets calls pass, so the answer says nothing. */
  waived = false;

  constructor(
    readonly policy: Policy,
    /** An encoded key. */
    readonly subject: string,
    readonly cost: number,
  ) {}
}

/** `'consume'` charges all of the checks or none. `'block'` lasts for the policy's `blockMs`. */
export type Action = 'consume' | 'peek' | 'refund' | 'reset' | 'block';

/** Work for a store. It calls exactly one of `done` and `fail`; neither throws. */
export interface Job {
  readonly action: Action;
  /** Several only for `'consume'`. */
  readonly checks: readonly Check[];
  done(): void;
  fail(error: Error): void;
}

/** Keeps the counts. All that rate limits ask of Redis goes through this one method. */
export abstract class LimitStore {
  abstract run(job: Job): void;
}

/** Whether every cost fits. */
export function allFit(checks: readonly Check[]): boolean {
  for (const check of checks) if (check.retryAfterMs > 0) return false;
  return true;
}

/** `store.run` as a promise, for calls off the fast path. */
export function perform(
  store: LimitStore,
  action: Action,
  checks: readonly Check[],
): Promise<void> {
  return new Promise((done, fail) => store.run({ action, checks, done, fail }));
}
