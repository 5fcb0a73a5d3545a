import type { Operation } from '../../redis/batch/batch-script.js';
import type { ConnectionManager } from '../../redis/connection-manager.js';
import type { CountFilter } from '../limited.js';
import { consumeAcrossSlots } from './across-slots.js';
import { withFormerSubjects } from './former-subjects.js';
import { LimitScript, readAnswers } from './limit-script.js';
import type { LimitJob, LimitStore } from './limit-store.js';
import { RecentDenials } from './recent-denials.js';
import { StoredCounts } from './stored-counts.js';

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
      main.submitAlways<LimitOperation>(this.script, slot, new LimitOperation(this, job));
    else main.submit<LimitOperation>(this.script, slot, new LimitOperation(this, job));
  }
}
