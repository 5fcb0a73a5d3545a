import {
  checkBoolean,
  checkDuration,
  checkInteger,
  checkKnown,
  checkOneOf,
  checkReplicas,
  checkSignal,
  checkWait,
  invalidOption,
} from '../common/checks.js';
import type { Duration, Replicas } from '../common/checks.js';
import { ConfigurationError } from '../common/errors.js';
import type { RedisSource } from '../redis/connection/clients.js';
import { MODULE } from '../common/tokens.js';

/** How a lock is kept, once it is held. */
export interface LeaseOptions {
  /** Lets calls that are made under the lock, and ask for it again, share it. Default `false`. */
  reentrant?: boolean;
  /** How long the lock outlives a dead holder. Renewed well before it ends. Default `'30s'`. */
  lease?: Duration;
  /** Whether the lease is renewed. If not, the lock ends with it. Default `true`. */
  renew?: boolean;
  /** Keeps others out for this long after the grant, without delaying the caller. Default 0. */
  holdAtLeast?: Duration;
  /** Stops renewing, and aborts the lock's signal, this long after the grant. Default: never. */
  maxHold?: Duration;
  /** How many replicas must acknowledge a grant or renewal. Default `'auto'`. */
  replicas?: Replicas;
}

/** How a lock is taken and kept. */
export interface LockOptions extends LeaseOptions {
  /** How long to queue: `0`, a duration or `Infinity`. Default `'10s'`. */
  wait?: Duration;
  /** Cancels the wait. The call then rejects with the signal's reason. */
  signal?: AbortSignal;
  /** Readers share a lock, and a writer has it alone. Default `'write'`. */
  mode?: 'write' | 'read';
  /** Makes the lock a semaphore of this size. By default it is none. */
  permits?: number;
  /** How many of the semaphore's permits this call takes. Default 1. */
  weight?: number;
}

/** The `lock` section of the module's options. */
export interface LockModuleOptions extends Pick<
  LockOptions,
  'lease' | 'wait' | 'replicas' | 'reentrant'
> {
  /** How many calls may wait for locks in this process before more are refused. Default 100,000. */
  maxWaiters?: number;
  /** Independent servers for Redlock, each given like `redis`. A lock needs a majority of them. */
  quorum?: readonly RedisSource[];
}

/** Values of `ResolvedLockOptions.permits` for locks that are not semaphores. */
export const WRITE = 0;
export const READ = -1;

/** Checked options, with the defaults filled in. Times are in milliseconds. */
export interface ResolvedLockOptions {
  readonly lease: number;
  /** The lease if the call named one, and otherwise 0. */
  readonly askedLease: number;
  readonly renew: boolean;
  readonly wait: number;
  readonly signal: AbortSignal | undefined;
  readonly permits: number;
  readonly weight: number;
  readonly holdAtLeast: number;
  readonly maxHold: number;
  readonly replicas: Replicas;
  /** Whether locks are taken on a quorum, which has no shared locks. */
  readonly quorum: boolean;
  readonly reentrant: boolean;
  readonly maxWaiters: number;
  /** The locks that other decorators have taken for the same call, which it always shares. */
  readonly sameCall?: readonly object[];
  /** Whoever the call waits for. Its place in the queue is given up when they hang up. */
  readonly client?: { hangUp(): AbortSignal | undefined };
}

export const LEASE_OPTIONS = ['lease', 'renew', 'holdAtLeast', 'maxHold', 'replicas', 'reentrant'];
export const LOCK_OPTIONS = [...LEASE_OPTIONS, 'wait', 'signal', 'mode', 'permits', 'weight'];

export const MIN_LEASE_MS = 10;

const BUILT_IN: ResolvedLockOptions = {
  lease: 30_000,
  askedLease: 0,
  renew: true,
  wait: 10_000,
  signal: undefined,
  permits: WRITE,
  weight: 1,
  holdAtLeast: 0,
  maxHold: Infinity,
  replicas: 'auto',
  quorum: false,
  reentrant: false,
  maxWaiters: 100_000,
};

export function defaultLockOptions(options: LockModuleOptions = {}): ResolvedLockOptions {
  const where = `${MODULE} (lock)`;
  checkKnown(options, ['lease', 'wait', 'replicas', 'reentrant', 'maxWaiters', 'quorum'], where);
  const { quorum, maxWaiters = BUILT_IN.maxWaiters, ...rest } = options;
  if (quorum !== undefined && !(Array.isArray(quorum) && quorum.length > 0)) {
    throw invalidOption(where, 'quorum', 'a list of Redis servers', typeof quorum);
  }
  const base = quorum ? { ...BUILT_IN, quorum: true, replicas: 0 } : BUILT_IN;
  checkInteger(maxWaiters, where, 'maxWaiters', 1);
  return { ...resolveLockOptions(rest, base, where), askedLease: 0, maxWaiters };
}

function permitsOf({ mode = 'write', permits, weight }: LockOptions, where: string): number {
  const reads = checkOneOf(mode, where, 'mode', ['write', 'read']) === 'read';
  if (permits === undefined) {
    if (weight !== undefined) throw new ConfigurationError(`${where}: "weight" needs "permits".`);
    return reads ? READ : WRITE;
  }
  if (reads) throw new ConfigurationError(`${where}: "permits" does not go with "mode": 'read'.`);
  return checkInteger(permits, where, 'permits', 1, 1e12);
}

export function resolveLockOptions(
  options: LockOptions | undefined,
  defaults: ResolvedLockOptions,
  where: string,
  known: readonly string[] = LOCK_OPTIONS,
): ResolvedLockOptions {
  if (options === undefined) return defaults;
  checkKnown(options, known, where);
  const { lease, renew, wait, weight, holdAtLeast, maxHold, replicas, reentrant } = options;
  const permits = permitsOf(options, where);
  if (defaults.quorum && permits !== WRITE)
    throw notOnQuorum(where, permits === READ ? `"mode": 'read'` : '"permits"');
  const askedLease = lease === undefined ? 0 : checkDuration(lease, where, 'lease', MIN_LEASE_MS);
  return {
    lease: askedLease || defaults.lease,
    askedLease,
    renew: renew === undefined || checkBoolean(renew, where, 'renew'),
    wait: wait === undefined ? defaults.wait : checkWait(wait, where),
    signal: checkSignal(options.signal, where),
    permits,
    weight: weight === undefined ? 1 : checkInteger(weight, where, 'weight', 1, permits),
    holdAtLeast: holdAtLeast === undefined ? 0 : checkDuration(holdAtLeast, where, 'holdAtLeast'),
    maxHold: maxHold === undefined ? Infinity : checkDuration(maxHold, where, 'maxHold', 1),
    replicas: replicas === undefined ? defaults.replicas : checkReplicas(replicas, where),
    quorum: defaults.quorum,
    reentrant:
      reentrant === undefined ? defaults.reentrant : checkBoolean(reentrant, where, 'reentrant'),
    maxWaiters: defaults.maxWaiters,
    // Named, because a spread that adds members makes V8 a new hidden class for every call.
    sameCall: undefined,
    client: undefined,
  };
}

export function notOnQuorum(where: string, what: string): ConfigurationError {
  return new ConfigurationError(`${where}: ${what} is not available with "lock.quorum" (Redlock).`);
}
