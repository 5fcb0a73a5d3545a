import { checkDuration, checkKnown, checkText } from '../common/checks.js';
import type { Duration } from '../common/checks.js';
import type { Key, ReportedKey } from '../common/keys.js';
import { allFit } from '../rate-limit/check.js';
import type { Check } from '../rate-limit/check.js';
import { MemoryLimitStore } from '../rate-limit/model/memory-limit-store.js';
import type { LimitJob, LimitStore } from '../rate-limit/store/limit-store.js';
import { encodeSubject, reportedSubject } from '../rate-limit/subject.js';

/** One limit's part in a call. */
export interface LimitCall {
  /** A `settle` shows as the `'refund'` or the `'charge'` of the difference. */
  action: 'consume' | 'peek' | 'refund' | 'charge' | 'reset' | 'block';
  /** The limit's name, or for an unnamed one the class or method that declares it. */
  name: string;
  /** Who was counted. */
  subject: ReportedKey;
  /** How much the action was for. */
  cost: number;
  /** False if this or another limit of the same decision denied the call. */
  allowed: boolean;
}

/** The options of `LimitTester.deny`. */
export interface DenyOptions {
  /** Denies this subject alone. By default all are denied. */
  subject?: Key;
  /**
   * When the denial says to retry. Default: the limit's window, or just longer than the caller's
   * `wait` if that is more.
   */
  retryAfter?: Duration;
}

interface Denial {
  name: string | undefined;
  subject: string | undefined;
  retryAfterMs: number | undefined;
}

function refuse(check: Check, { retryAfterMs }: Denial): void {
  const tooLong = check.waitMs === Infinity ? 0 : Math.ceil(check.waitMs) + 1;
  check.resetMs = check.retryAfterMs = retryAfterMs ?? Math.max(check.policy.windowMs, tooLong);
  check.remaining = 0;
  check.busy = false;
}

/** Watches and steers the rate limits of a test. Until it is told otherwise, they count in memory. */
export class LimitTester {
  /** Every call so far, in order. */
  readonly calls: LimitCall[] = [];
  /** @internal */
  readonly store: LimitStore = {
    run: (job) => this.run(job),
    limited: (filter) => this.counts.limited(filter),
    policiesOf: (name, subject) => this.counts.policiesOf(name, subject),
  };
  private counts = new MemoryLimitStore();
  private denials: Denial[] = [];

  /** Has the limit of this name, or with none every limit, deny calls until `allow`. */
  deny(name?: string, options: DenyOptions = {}): void {
    const where = 'LimitTester.deny';
    checkKnown(options, ['subject', 'retryAfter'], where);
    const { subject, retryAfter } = options;
    this.denials.unshift({
      name: name === undefined ? name : checkText(name, where, 'name'),
      subject: 'subject' in options ? encodeSubject(subject, where) : undefined,
      retryAfterMs:
        retryAfter === undefined ? retryAfter : checkDuration(retryAfter, where, 'retryAfter', 1),
    });
  }

  /** Undoes each `deny` of this name, or with none all of them. */
  allow(name?: string): void {
    this.denials = this.denials.filter((denial) => name !== undefined && denial.name !== name);
  }

  /** @internal */
  reset(): void {
    this.calls.length = 0;
    this.counts = new MemoryLimitStore();
    this.allow();
  }

  private run(job: LimitJob): void {
    const { action, checks } = job;
    const decides = action === 'consume' || action === 'peek';
    const denials = decides ? checks.map((check) => this.denialOf(check)) : [];
    const done = () => {
      denials.forEach((denial, i) => denial && refuse(checks[i]!, denial));
      const allowed = allFit(checks);
      for (const { policy, subject, cost } of checks) {
        // A refund of nothing only tells how an attempt is doing.
        if (action === 'refund' && cost === 0) continue;
        this.calls.push({
          action,
          name: policy.name,
          subject: reportedSubject(subject),
          cost,
          allowed,
        });
      }
      job.done();
    };
    // A denial costs nothing on the other limits, so they are only read.
    const asked = denials.some(Boolean) ? 'peek' : action;
    this.counts.run({ action: asked, checks, done, fail: (error) => job.fail(error) });
  }

  private denialOf(check: Check): Denial | undefined {
    return this.denials.find(
      ({ name = check.policy.name, subject = check.subject }) =>
        name === check.policy.name && subject === check.subject,
    );
  }
}
