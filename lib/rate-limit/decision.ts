import { ConfigurationError } from '../common/errors.js';
import { tightest } from './check.js';
import type { Check } from './check.js';

/** A limit's answer. */
export interface Decision {
  /** Whether the cost fitted. */
  readonly allowed: boolean;
  /** The limit, or a token bucket's burst. */
  readonly limit: number;
  /** What is left now. */
  readonly remaining: number;
  /** The time until the whole limit is free. */
  readonly resetMs: number;
  /** 0 when allowed, and `Infinity` when the cost can never fit. */
  readonly retryAfterMs: number;
}

/** The answer of `consumeAll`, with the figures of its tightest limit. */
export interface CombinedDecision extends Decision {
  /** Each limit's own answer, in the given order. One that had room is `allowed`, charged or not. */
  readonly decisions: readonly Decision[];
}

/** A decision that knows its charges, out of sight of `JSON.stringify` and of comparisons. */
export class Verdict implements Decision {
  readonly allowed: boolean;
  readonly limit: number;
  readonly remaining: number;
  readonly resetMs: number;
  readonly retryAfterMs: number;
  readonly #checks: readonly Check[];

  constructor(checks: readonly Check[]) {
    const { policy, remaining, resetMs, retryAfterMs } = tightest(checks);
    this.allowed = retryAfterMs === 0;
    this.limit = policy.capacity;
    this.remaining = remaining;
    this.resetMs = resetMs;
    this.retryAfterMs = retryAfterMs;
    this.#checks = checks;
  }

  static checksOf(decision: unknown, where: string): readonly Check[] {
    if (decision instanceof Verdict) return decision.#checks;
    throw new ConfigurationError(`${where}: pass the decision itself, awaited, and not a copy.`);
  }
}

export class CombinedVerdict extends Verdict implements CombinedDecision {
  readonly decisions: readonly Decision[];

  constructor(checks: readonly Check[]) {
    super(checks);
    this.decisions = checks.map((check) => new Verdict([check]));
  }
}
