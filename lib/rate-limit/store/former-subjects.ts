import { Check } from '../check.js';
import type { LimitJob } from './limit-store.js';

/**
 * Carries over what release 0.1.0 stored under another spelling of a subject. Until that count falls
 * idle, it is decided, charged, refunded and reset together with the subject's own.
 */
export function withFormerSubjects(job: LimitJob): LimitJob[] {
  const { action, checks } = job;
  // A former spelling can be another check's own, and a decision charges each count in one step.
  const own = checks.length > 1 && new Set(checks.map((c) => c.policy.keyPrefix + c.subject));
  const owners = checks.filter(
    ({ policy, formerSubject }) =>
      formerSubject !== undefined && !(own && own.has(policy.keyPrefix + formerSubject)),
  );
  const formers = owners.map(({ policy, formerSubject, cost, waitMs, stamp, untilMore }) =>
    Object.assign(new Check(policy, formerSubject!, cost), {
      waitMs,
      stamp,
      untilMore,
      isFormer: true,
    }),
  );
  // Only a consume takes several checks as one decision.
  const groups = action === 'consume' ? [[...formers, ...checks]] : [formers, checks];
  let open = groups.length;
  const done = () => {
    if (--open !== 0) return;
    for (const [i, check] of action === 'refund' ? [] : owners.entries()) {
      const { remaining, resetMs, retryAfterMs } = formers[i]!;
      check.busy &&= retryAfterMs === 0;
      check.remaining = Math.min(check.remaining, remaining);
      check.resetMs = Math.max(check.resetMs, resetMs);
      check.retryAfterMs = Math.max(check.retryAfterMs, retryAfterMs);
    }
    job.done();
  };
  const fail = (error: Error) => {
    if (open > 0) job.fail(error);
    open = -1;
  };
  return groups.map((group) => ({ action, checks: group, done, fail }));
}
