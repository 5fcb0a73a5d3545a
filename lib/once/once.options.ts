import {
  checkDuration,
  checkFunction,
  checkKnown,
  checkOneOf,
  checkWait,
} from '../common/checks.js';
import type { Duration } from '../common/checks.js';
import { MIN_LEASE_MS } from '../lock/lock.options.js';
import type { ResolvedLockOptions } from '../lock/lock.options.js';
import { OnceAction, Terms } from './store/once.operation.js';

/** What `OnceService.run` and `@Idempotent` have in common. */
export interface RunOptions {
  /** How long the result is replayed. `0` shares it only with callers that wait. Default `'24h'`. */
  keepFor?: Duration;
  /** How long a duplicate waits for the first run's result. Default `'10s'`. */
  wait?: Duration;
  /** How long a run outlives its dead process. It is renewed meanwhile. Default: that of locks. */
  lease?: Duration;
  /** What a call does that finds a run whose process died. Default `'reject'`. */
  onAbandoned?: 'reject' | 'rerun';
  /**
   * Whether this error of the work frees the key. If not, it is recorded and replayed. By default
   * none does on a route or resolver, and every one does elsewhere.
   */
  retryOn?: (error: unknown) => boolean;
}

/** The options of `OnceService.run`. */
export interface OnceOptions extends RunOptions {
  /** What was asked for, as JSON. The same key with another fingerprint is refused. */
  fingerprint?: unknown;
}

/** Checked options, with the defaults filled in. Times are in milliseconds. */
export interface ResolvedRunOptions {
  /** Those of the run's lease, and the `wait`. */
  readonly lock: ResolvedLockOptions;
  readonly terms: Terms;
  readonly retryOn: RunOptions['retryOn'];
}

export const RUN_OPTIONS = ['keepFor', 'wait', 'lease', 'onAbandoned', 'retryOn', 'fingerprint'];

const DAY_MS = 86_400_000;

export function defaultRunOptions(locks: ResolvedLockOptions): ResolvedRunOptions {
  // Redlock has no use for replicas, but records are on the module's own Redis.
  const lock = {
    ...locks,
    wait: 10_000,
    replicas: locks.quorum ? 'auto' : locks.replicas,
  } as const;
  const terms = new Terms(OnceAction.begin, lock.lease, DAY_MS);
  return { lock, terms, retryOn: undefined };
}

export function resolveRunOptions(
  options: RunOptions,
  defaults: ResolvedRunOptions,
  where: string,
  known: readonly string[] = RUN_OPTIONS,
): ResolvedRunOptions {
  checkKnown(options, known, where);
  const { keepFor, wait, lease, onAbandoned, retryOn } = options;
  let { lock } = defaults;
  let { keep, rerun } = defaults.terms;
  if (wait !== undefined) lock = { ...lock, wait: checkWait(wait, where) };
  if (lease !== undefined) {
    lock = { ...lock, lease: checkDuration(lease, where, 'lease', MIN_LEASE_MS) };
  }
  if (keepFor !== undefined) keep = checkDuration(keepFor, where, 'keepFor');
  if (onAbandoned !== undefined) {
    const choice = checkOneOf(onAbandoned, where, 'onAbandoned', ['reject', 'rerun']);
    rerun = choice === 'rerun';
  }
  if (retryOn !== undefined) checkFunction(retryOn, where, 'retryOn');
  // Most calls give only a fingerprint.
  if (
    lock === defaults.lock &&
    (keepFor ?? onAbandoned ?? retryOn ?? defaults.retryOn) === undefined
  )
    return defaults;
  return { lock, terms: new Terms(OnceAction.begin, lock.lease, keep, rerun), retryOn };
}
