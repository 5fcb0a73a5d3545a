import { detailOf, RedisUnavailableError } from '../common/errors.js';
import { nextOnGrid } from '../common/timer-queue.js';
import type { TimerTask } from '../common/timer-queue.js';
import { Lease } from '../lock/lease/lease.js';
import type { LockOperation } from '../lock/store/lock.operation.js';
import type { Claim } from './claim.js';
import type { Flight } from './flight.js';
import { encodeError, Kind } from './outcome.js';
import type { Runs } from './runs.js';
import { OnceAction, OnceOperation, Terms } from './store/once.operation.js';
import type { Receiver } from './store/once.operation.js';

const RETRY_MS = 250;
const GONE = 'its record was forgotten or taken over';

/** What the work is told of its run. */
export interface OnceRun {
  /** 1, or more if `onAbandoned: 'rerun'` has followed runs that may have done part of the work. */
  readonly attempt: number;
  /** Aborts when others may take the run for abandoned: its lease ran out, or its key was forgotten. */
  readonly signal: AbortSignal;
}

export class RunLease extends Lease {
  run!: Run;

  /** Most runs end before their first renewal, and so never need to be found by their token. */
  override change(ms: number): Promise<number> {
    if (this.isHeld()) this.run.enlist();
    return super.change(ms);
  }

  override lose(reason: string): void {
    if (this.lost) return;
    super.lose(reason);
    this.run.leaseLost(reason);
  }
}

/** The right to do the work of one key, from the start of its record until its outcome is stored. */
export class Run implements OnceRun, Receiver, TimerTask {
  timerSlot: TimerTask['timerSlot'] = undefined;
  timerNode: TimerTask['timerNode'] = undefined;
  /** The lease that the work began under, and the one that is being renewed. */
  private first: RunLease | undefined = undefined;
  private lease: RunLease | undefined = undefined;
  private revoked = false;
  private startedAt = 0;
  /** Set when the work has ended. */
  private finishing: OnceOperation | undefined = undefined;
  private failure: { error: unknown } | undefined = undefined;
  private ended: (() => void) | undefined = undefined;

  constructor(
    private readonly runs: Runs,
    readonly claim: Claim,
    private readonly token: string,
    readonly attempt: number,
    /** The generation of the data in which Redis last had the record. */
    private generation: number,
    private flight?: Flight,
  ) {}

  get signal(): AbortSignal {
    return this.first!.signal;
  }

  /** Throws if it is too late to begin the work. */
  assertHeld(): void {
    this.first!.assertHeld();
  }

  hold(sentAt: number): void {
    this.startedAt = performance.now();
    this.first = this.newLease(sentAt, this.startedAt);
  }

  // None of the four ways to end rejects. If Redis is away, each resolves and goes on trying.

  /** Records the outcome. `failure` is for the event, if the work threw. */
  finish(outcome: string, failure?: { error: unknown }): Promise<void> {
    this.ran(outcome, failure);
    return this.end(outcome, false);
  }

  /** Gives the error to those who wait, and keeps it for later callers unless `retries`. */
  fail(error: unknown, retries: boolean): Promise<void> {
    const outcome = encodeError(error);
    this.ran(outcome, (this.failure = { error }));
    return this.end(outcome, retries);
  }

  /** Gives the key back, for the next caller to run. `failure` is set if the work has been tried. */
  free(failure?: { error: unknown }): Promise<void> {
    if (failure) this.ran(Kind.freed, failure);
    return this.end(Kind.freed, true);
  }

  /** Uses the key up without doing the work. */
  skip(): Promise<void> {
    return this.end(Kind.nothing, false);
  }

  enlist(): void {
    this.runs.renewed.set(this.token, this);
  }

  renew({ ms, done, fail }: LockOperation): void {
    // The finish does all that a renewal would, and one that came after it could put the record back.
    if (this.finishing) return done(1, performance.now());
    const answered = (generation: number, sentAt: number) => {
      if (generation) this.generation = generation;
      else this.revoke();
      done(1, sentAt);
    };
    const { keep } = this.claim.run.terms;
    this.runs.store.send(
      this.operation(OnceAction.renew, ms, keep, '', { answered, failed: fail }),
    );
  }

  revoke(): void {
    this.revoked = true;
    this.lease?.lose(GONE);
  }

  /**
   * A lock that has run out is over, but a record stays the run's own until someone takes it. So a
   * living run goes on renewing, and stops counting as abandoned as soon as it reaches Redis.
   */
  leaseLost(reason: string): void {
    const { events, leases } = this.runs;
    if (this.lease === this.first) {
      this.flight?.detach();
      if (events.observed) events.emit('once.lost', { ...this.report(), reason });
    }
    this.lease = undefined;
    const now = performance.now();
    if (this.revoked || now >= leases.graceEndsAt) return;
    this.newLease(now, now).verify();
  }

  /** Sends the outcome, for the first time or again. */
  fire(): void {
    this.runs.store.send(this.finishing!);
  }

  answered(): void {
    this.lease?.abandon();
    if (this.runs.renewed.size > 0) this.runs.renewed.delete(this.token);
    this.land();
  }

  failed(error: Error): void {
    const { leases } = this.runs;
    if (error instanceof RedisUnavailableError && !leases.closed) {
      leases.timers.set(this, nextOnGrid(performance.now(), RETRY_MS));
      return this.land();
    }
    const { name, key } = this.claim.label;
    const problem = `The outcome of ${JSON.stringify(key)} could not be recorded`;
    leases.warn(name, `${problem}, so it will count as abandoned. ${detailOf(error)}`);
    this.answered();
  }

  private ran(outcome: string, failure?: { error: unknown }): void {
    const { events, leases } = this.runs;
    if (events.observed) events.emit('once.ran', { ...this.report(), ...failure });
    if (outcome[0] !== Kind.notKept) return;
    const { name } = this.claim.label;
    leases.warn(name, `A result of "${name}" cannot be replayed: ${outcome.slice(1)}.`);
  }

  private end(outcome: string, frees: boolean): Promise<void> {
    const keep = frees ? 0 : this.claim.run.terms.keep;
    return new Promise((resolve) => {
      this.ended = resolve;
      this.finishing = this.operation(OnceAction.finish, 0, keep, outcome, this, frees);
      this.fire();
    });
  }

  /** Lets the callers go on. The work is done, whether or not Redis knows of it yet. */
  private land(): void {
    this.ended!();
    this.flight?.landed(this.finishing!.extra, this.failure);
    this.flight = undefined;
  }

  private newLease(sentAt: number, now: number): RunLease {
    this.lease = new RunLease(this.runs.leases, this.claim, this.token, 0, sentAt, now);
    this.lease.run = this;
    return this.lease;
  }

  private operation(
    action: Terms['action'],
    ms: number,
    keep: number,
    extra: string,
    receiver: Receiver,
    rerun = false,
  ): OnceOperation {
    const { attempt, generation, token } = this;
    const { key, fingerprint, options } = this.claim;
    const terms = new Terms(action, ms, keep, rerun, attempt, generation);
    return new OnceOperation(terms, key, token, fingerprint, extra, options.replicas, receiver);
  }

  private report() {
    const { attempt, startedAt } = this;
    return { ...this.claim.label, attempt, durationMs: performance.now() - startedAt };
  }
}

/** Whether an error frees the key. If `retryOn` itself throws, it does not. */
export function freesKey({ run }: Claim, error: unknown, byDefault: boolean): boolean {
  try {
    // Only `true`, since the promise of an async function would pass for it.
    return run.retryOn ? (run.retryOn(error) as unknown) === true : byDefault;
  } catch {
    return false;
  }
}
