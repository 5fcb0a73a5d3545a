import { randomInt } from 'node:crypto';
import { lua } from '../../redis/batch/batch-script.js';
import type { Argument, BatchScript, Lua, Operation } from '../../redis/batch/batch-script.js';
import type { ConnectionManager } from '../../redis/connection-manager.js';
import type { KeySpace } from '../../redis/key-space.js';
import type { Check } from '../check.js';
import type { CountFilter } from '../limited.js';
import { LIMITS_LUA } from '../lua.generated.js';
import { ALGORITHMS, MAX_LIMIT } from '../policy.js';
import { consumeAcrossSlots } from './across-slots.js';
import { withFormerSubjects } from './former-subjects.js';
import type { LimitAction, LimitJob, LimitStore } from './limit-store.js';
import { RecentDenials } from './recent-denials.js';
import { StoredCounts } from './stored-counts.js';

// The numbers and layouts here are those of `lua/limits.lua` and `lua/parts/run.lua`.

const [TEST, FOLLOW, ECHO] = [1, 4, 5];
const ACTIONS: Record<LimitAction, number> = {
  peek: 2,
  consume: 3,
  refund: 6,
  reset: 7,
  block: 8,
  charge: 9,
};
const CALENDAR = ALGORITHMS.length + 1;
const [BUSY, WRONG_TIME] = [-1, -2];
const DOUBLE = 8;
const RUN_SIZE = 3 + 9 * DOUBLE;
const MORE_SIZE = 3 + 4 * DOUBLE;
const BOUNDARIES_SIZE = 4 * DOUBLE;
const ANSWER_SIZE = 3 * DOUBLE;

/** Steps that differ only in their keys: `repeats` of them on each key from `first` to `last`. */
interface Run {
  readonly action: number;
  readonly check: Check;
  readonly cost: number;
  /** The index of the key of running attempts, or 0. */
  readonly attempts: number;
  readonly first: number;
  last: number;
  repeats: number;
}

/** Whether a step has fields that no other can share. */
const isUnique = (action: number, check: Check, attempts: number) =>
  action === ACTIONS.refund || attempts > 0 || check.isFormer;

const hasMore = ({ action, check, attempts }: Run) =>
  isUnique(action, check, attempts) || check.untilMore || check.policy.calendar !== undefined;

/** The steps of one batch, which names each key once. */
class Steps {
  readonly runs: Run[] = [];
  /** The indexes in `KEYS`, by the start of the key and then by subject. */
  private readonly indexes = new Map<string, Map<string, number>>();

  constructor(
    private readonly space: KeySpace,
    private readonly slot: number,
    private readonly keys: Argument[],
  ) {}

  addJob({ action, checks }: LimitJob): void {
    const first = checks[0]!;
    if (checks.length === 1) {
      return this.add(ACTIONS[action], first, first.cost, this.countOf(first));
    }
    const keys = checks.map((check) => this.countOf(check));
    const costs = new Map<number, number>();
    keys.forEach((key, i) => costs.set(key, (costs.get(key) ?? 0) + checks[i]!.cost));
    keys.forEach((key, i) => i > 0 && this.add(TEST, checks[i]!, costs.get(key)!, key));
    const charged = new Set<number>();
    keys.forEach((key, i) => {
      const step = i === 0 ? ACTIONS.consume : charged.has(key) ? ECHO : FOLLOW;
      this.add(step, checks[i]!, costs.get(key)!, key);
      charged.add(key);
    });
  }

  private add(action: number, check: Check, cost: number, key: number): void {
    const { policy, subject, running } = check;
    // A refund of nothing ends an attempt as a failure, or renews those that are running.
    const isAttempt = running > 0 || (action === ACTIONS.refund && cost === 0);
    const attempts = isAttempt ? this.indexOf(`attempts:${policy.keyPrefix}`, subject) : 0;
    const run = this.runs.at(-1);
    const isAlike =
      run?.action === action &&
      run.cost === cost &&
      run.check.policy === policy &&
      run.check.waitMs === check.waitMs &&
      run.check.untilMore === check.untilMore &&
      !isUnique(action, run.check, run.attempts) &&
      !isUnique(action, check, attempts);
    if (isAlike && run.repeats === 1 && key === run.last + 1) run.last++;
    else if (isAlike && run.first === key && run.last === key) run.repeats++;
    else this.runs.push({ action, check, cost, attempts, first: key, last: key, repeats: 1 });
  }

  private countOf({ policy, subject }: Check): number {
    return this.indexOf(policy.keyPrefix, subject);
  }

  private indexOf(prefix: string, subject: string): number {
    let bySubject = this.indexes.get(prefix);
    if (!bySubject) this.indexes.set(prefix, (bySubject = new Map()));
    let index = bySubject.get(subject);
    if (index === undefined) {
      index = this.keys.push(this.space.keyIn(this.slot, prefix) + subject);
      bySubject.set(subject, index);
    }
    return index;
  }
}

/** Puts jobs to `lua/limits.lua`. */
class LimitScript implements BatchScript<LimitOperation> {
  readonly lua: Lua = lua(LIMITS_LUA);
  readonly binary = true;
  /** By slot: how far Redis's clock is ahead of ours, where that has made us pick wrong boundaries. */
  readonly skews = new Map<number, number>();
  /** Tells this app's running attempts from those of others. */
  private readonly owner = randomInt(2 ** 47);

  constructor(
    private readonly space: KeySpace,
    readonly reroute: (operation: LimitOperation) => void,
  ) {}

  blamesOne(error: Error): boolean {
    return error.message.includes('CORRUPT: ');
  }

  encode(operations: readonly LimitOperation[], keys: Argument[], args: Argument[], slot: number) {
    const steps = new Steps(this.space, slot, keys);
    for (const { job } of operations) steps.addJob(job);
    const buffer = Buffer.allocUnsafe(steps.runs.length * (RUN_SIZE + MORE_SIZE + BOUNDARIES_SIZE));
    let at = 0;
    for (const run of steps.runs) {
      at = writeRun(buffer, at, run);
      if (hasMore(run)) at = this.writeMore(buffer, at, run, slot);
    }
    args.push(buffer.subarray(0, at));
  }

  private writeMore(buffer: Buffer, at: number, { check, attempts }: Run, slot: number): number {
    const boundaries =
      check.policy.calendar?.around(Date.now() + (this.skews.get(slot) ?? 0)) ?? [];
    buffer[at++] = Number(check.untilMore);
    buffer[at++] = Number(check.isFormer);
    buffer[at++] = boundaries.length;
    at = buffer.writeDoubleLE(check.stamp, at);
    at = buffer.writeDoubleLE(attempts, at);
    at = buffer.writeDoubleLE(this.owner, at);
    at = buffer.writeDoubleLE(check.running, at);
    for (const boundary of boundaries) at = buffer.writeDoubleLE(boundary * 1000, at);
    return at;
  }
}

function writeRun(buffer: Buffer, at: number, run: Run): number {
  const { policy, waitMs } = run.check;
  buffer[at++] = run.action;
  buffer[at++] = policy.calendar ? CALENDAR : ALGORITHMS.indexOf(policy.algorithm) + 1;
  buffer[at++] = Number(hasMore(run));
  at = buffer.writeDoubleLE(run.first, at);
  at = buffer.writeDoubleLE(run.last, at);
  at = buffer.writeDoubleLE(run.repeats, at);
  at = buffer.writeDoubleLE(policy.windowMs * 1000, at);
  at = buffer.writeDoubleLE(policy.limit, at);
  at = buffer.writeDoubleLE(Math.min(policy.capacity, MAX_LIMIT), at);
  at = buffer.writeDoubleLE(run.cost, at);
  at = buffer.writeDoubleLE(run.action === ACTIONS.peek ? 0 : policy.blockMs * 1000, at);
  // Not Infinity, which a cost that can never fit must exceed.
  return buffer.writeDoubleLE(Math.min(waitMs * 1000, Number.MAX_VALUE), at);
}

/**
 * Fills in a job's checks from the reply, whose answer number `index` is the first one's. If a calendar
 * had the wrong boundaries, gives Redis's time in milliseconds.
 */
function readAnswers(job: LimitJob, reply: Buffer, index: number): number | undefined {
  for (const check of job.checks) {
    const at = index++ * ANSWER_SIZE;
    const remaining = reply.readDoubleLE(at);
    const resetMs = reply.readDoubleLE(at + DOUBLE) / 1000;
    if (remaining === WRONG_TIME) return Math.floor(resetMs);
    if (job.action === 'refund') break;
    const outcome = reply.readDoubleLE(at + 2 * DOUBLE);
    check.busy = remaining === BUSY;
    check.remaining = check.busy ? 0 : remaining;
    check.resetMs = Math.ceil(resetMs);
    check.retryAfterMs = outcome > 0 ? 0 : Math.ceil(-outcome / 1000) || Infinity;
    check.stamp = outcome;
  }
  return undefined;
}

/** A job whose checks are all in one slot. */
class LimitOperation implements Operation {
  readonly width: number;

  constructor(
    private readonly store: RedisLimitStore,
    readonly job: LimitJob,
  ) {
    this.width = job.checks.length;
  }

  settle(reply: readonly unknown[], at: number, sentAt: number): void {
    const { job, store } = this;
    const redisTime = readAnswers(job, reply[0] as Buffer, at);
    if (redisTime !== undefined) return store.resend(job, redisTime);
    const { denials } = store;
    if (job.checks[0]!.retryAfterMs > 0 || denials.bySubject.size > 0) denials.note(job, sentAt);
    job.done();
  }

  fail(error: Error): void {
    this.job.fail(error);
  }
}

/** Keeps the counts in Redis. On Cluster the subject chooses the slot, so its limits share one. */
export class RedisLimitStore implements LimitStore {
  readonly denials = new RecentDenials();
  private readonly stored: StoredCounts;
  private readonly script: LimitScript;

  constructor(private readonly manager: ConnectionManager) {
    this.script = new LimitScript(manager.keys, ({ job }) => this.send(job));
    this.stored = new StoredCounts(manager, this);
    manager.preload(this.script.lua);
  }

  run(job: LimitJob): void {
    if (job.checks.every(({ formerSubject }) => formerSubject === undefined)) return this.send(job);
    for (const each of withFormerSubjects(job)) this.send(each);
  }

  limited(filter: CountFilter, cursor?: string) {
    return this.stored.limited(filter, cursor);
  }

  policiesOf(name: string, subject: string, where: string) {
    return this.stored.policiesOf(name, subject, where);
  }

  /** Sends a job again, with the calendars' boundaries around Redis's own time. */
  resend(job: LimitJob, redisTime: number): void {
    this.script.skews.set(
      this.manager.keys.slotFor(job.checks[0]!.subject),
      redisTime - Date.now(),
    );
    this.send(job);
  }

  private send(job: LimitJob): void {
    const { keys, main } = this.manager;
    if (this.denials.bySubject.size > 0) {
      if (this.denials.recall(job)) return job.done();
      // A call that is made right after a change, without awaiting it, must see it too.
      if (job.action !== 'consume') this.denials.forget(job);
    }
    const slot = keys.slotFor(job.checks[0]!.subject);
    if (keys.clustered && job.checks.some(({ subject }) => keys.slotFor(subject) !== slot)) {
      consumeAcrossSlots({ run: (part) => this.send(part) }, keys, job.checks).then(
        () => job.done(),
        (error: Error) => job.fail(error),
      );
    } else if (job.action === 'refund' || job.action === 'charge')
      main.submitAlways(this.script, slot, new LimitOperation(this, job));
    else main.submit(this.script, slot, new LimitOperation(this, job));
  }
}
