import { detached } from '../common/detached.js';
import type { Check } from './check.js';
import { perform } from './store/limit-store.js';

/** Well within the 5 s for which `lua/parts/attempts.lua` believes a process. */
const RENEW_MS = 1000;

/**
 * The attempts that this process has running under limits that count failures. While it has any on a
 * count, it keeps telling the store so. Those of a process that falls silent have failed.
 */
export class RunningAttempts {
  private readonly checks = new Set<Check>();
  private timer: NodeJS.Timeout | undefined;

  add(check: Check): void {
    this.checks.add(check);
    this.timer ??= detached(() => setInterval(() => this.renew(), RENEW_MS).unref());
  }

  /** Stops renewing an attempt, and gives how much the store must be told has ended. */
  end(check: Check): number {
    return check.running > 0 && this.checks.delete(check) ? check.running : 0;
  }

  /** A refund of nothing renews all of this process's attempts on its count. */
  private renew(): void {
    const renewed = new Set<string>();
    for (const check of this.checks) {
      const key = check.policy.keyPrefix + check.subject;
      if (renewed.has(key)) continue;
      renewed.add(key);
      perform(check.chargedIn!, 'refund', [check.part(0)]).catch(() => {});
    }
    if (renewed.size > 0) return;
    clearInterval(this.timer);
    this.timer = undefined;
  }
}
