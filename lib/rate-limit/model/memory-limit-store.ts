import { LRUCache } from 'lru-cache';
import type { Page } from '../../common/listing.js';
import { allFit, Check } from '../check.js';
import { limitedSubject } from '../limited.js';
import type { CountFilter, LimitedSubject } from '../limited.js';
import type { Policy } from '../policy.js';
import type { LimitJob, LimitStore } from '../store/limit-store.js';
import { Count } from './count.js';

const MAX_COUNTS = 10_000;
const MAX_KEY_CHARACTERS = 2_000_000;

const ceilMs = (micros: number) => Math.ceil(micros / 1000);

/**
 * Keeps the counts in this process, and decides as `lua/limits.lua` does. Memory is bounded: the
 * subjects that were seen longest ago are forgotten first.
 */
export class MemoryLimitStore implements LimitStore {
  private readonly counts = new LRUCache<string, Count>({
    max: MAX_COUNTS,
    maxSize: MAX_KEY_CHARACTERS,
    sizeCalculation: (_, key) => key.length,
  });

  /** @param clock Gives the time in microseconds. */
  constructor(private readonly clock = () => Date.now() * 1000) {}

  run(job: LimitJob): void {
    const now = this.clock();
    const { action, checks } = job;
    const counts = checks.map((check) => this.countOf(check, now));
    const [{ policy, cost, stamp, running }, count] = [checks[0]!, counts[0]!];
    if (action === 'refund') {
      count.refund(cost, stamp);
      count.running = Math.max(0, count.running - running);
      return job.done();
    }
    if (action === 'charge') count.charge(cost, policy);
    else if (action === 'block') {
      count.blockedUntil = Math.max(count.blockedUntil, now + policy.blockMs * 1000);
    } else if (action !== 'reset') decide(checks, counts, now, action === 'consume');
    checks.forEach((check, i) => answer(check, counts[i]!, now));
    if (action === 'reset') count.reset();
    job.done();
  }

  async limited(filter: CountFilter): Promise<Page<LimitedSubject>> {
    const now = this.clock();
    const items = this.all().flatMap(([check, count]) => {
      if (!filter.accepts(check.policy.name, check.subject)) return [];
      count.advance(now);
      judge(check, count, 1, now, false);
      answer(check, count, now);
      return check.retryAfterMs > 0 ? [limitedSubject(check, count.blockedUntil > now)] : [];
    });
    return { items };
  }

  async policiesOf(name: string, subject: string): Promise<Policy[]> {
    const own = this.all().filter(
      ([each]) => each.policy.name === name && each.subject === subject,
    );
    return own.map(([{ policy }]) => policy);
  }

  private all(): [Check, Count][] {
    return Array.from(this.counts.entries(), ([key, count]) => [
      new Check(count.policy, key.slice(count.policy.keyPrefix.length), 1),
      count,
    ]);
  }

  private countOf({ policy, subject }: Check, now: number): Count {
    const key = policy.keyPrefix + subject;
    let count = this.counts.get(key);
    if (!count) this.counts.set(key, (count = new Count()));
    count.policy = policy;
    count.advance(now);
    return count;
  }
}

function decide(checks: readonly Check[], counts: Count[], now: number, charging: boolean): void {
  const demands = new Map<Count, number>();
  counts.forEach((count, i) => demands.set(count, (demands.get(count) ?? 0) + checks[i]!.cost));
  checks.forEach((check, i) => judge(check, counts[i]!, demands.get(counts[i]!)!, now, charging));
  if (!charging || !allFit(checks)) return;
  for (const [i, { policy, running }] of checks.entries()) {
    const count = counts[i]!;
    // The first limit that names a count pays for all that do.
    count.charge(demands.get(count)!, policy);
    demands.set(count, 0);
    count.running += running;
  }
}

function judge(check: Check, count: Count, demand: number, now: number, charging: boolean): void {
  const { capacity, blockMs } = check.policy;
  const excess = count.used + demand - capacity;
  const readyAt = demand > capacity ? Infinity : count.freeAt(excess, now);
  const open = count.blockedUntil <= now;
  check.busy =
    open && check.running > 0 && demand <= capacity && excess > 0 && excess <= count.running;
  if (charging && open && !check.busy && readyAt - now > check.waitMs * 1000) {
    count.blockedUntil = now + blockMs * 1000;
  }
  check.retryAfterMs = ceilMs(Math.max(readyAt, count.blockedUntil) - now);
}

function answer(check: Check, count: Count, now: number): void {
  const free = check.policy.capacity - count.used;
  const blocked = count.blockedUntil > now;
  const amount = check.untilMore ? Math.max(1 - free, blocked ? 0 : 1) : Infinity;
  check.remaining = blocked ? 0 : Math.max(0, free);
  check.resetMs = ceilMs(Math.max(count.freeAt(amount, now), count.blockedUntil) - now);
  check.stamp = count.stamp;
}
