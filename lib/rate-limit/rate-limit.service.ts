import { Inject, Injectable } from '@nestjs/common';
import {
  checkDuration,
  checkKnown,
  checkSignal,
  checkText,
  checkWait,
  invalidOption,
} from '../common/checks.js';
import type { AnyText, WithAnyText } from '../common/checks.js';
import { ConfigurationError } from '../common/errors.js';
import { CapacityQueues } from './capacity-queues.js';
import { Check } from './check.js';
import type { Key } from '../common/keys.js';
import { everyItem } from '../common/listing.js';
import type { Page } from '../common/listing.js';
import { CombinedVerdict, Verdict } from './decision.js';
import type { CombinedDecision, Decision } from './decision.js';
import { CountFilter } from './limited.js';
import type { LimitedOptions, LimitedSubject } from './limited.js';
import { Limiter } from './limiter.js';
import { checkCost, PolicyCache } from './policy.js';
import { RateLimitedError } from './rate-limit.errors.js';
import type { Amount, RateLimitItem, RateLimitPolicy, TakeOptions } from './rate-limit.options.js';
import { RateLimitSettings } from './settings.js';
import { encodeSubject, EVERYONE, formerSpelling } from './subject.js';

/** One call holds Redis up for as long as it has limits to decide. */
const MAX_ITEMS = 10_000;
const COST = ['cost'];
const ITEM = ['policy', 'subject', 'cost'];

const isEveryone = (subject: Key) => Array.isArray(subject) && subject.length === 0;
const verdict = (checks: readonly Check[]) => new Verdict(checks);
const combinedVerdict = (checks: readonly Check[]) => new CombinedVerdict(checks);

/**
 * Rate limits as calls, for what no decorator fits.
 *
 * @example
 * const { allowed } = await limiter.consume({ name: 'sms', limit: 5, window: '1h' }, user.id);
 */
@Injectable()
export class RateLimitService {
  private readonly policies: PolicyCache;

  constructor(
    @Inject(Limiter) private readonly limiter: Limiter,
    @Inject(CapacityQueues) private readonly queues: CapacityQueues,
    @Inject(RateLimitSettings) settings: RateLimitSettings,
  ) {
    this.policies = new PolicyCache(settings.onUnavailable);
  }

  /** Spends `cost` of the subject's limit if it fits. A denial is a result, and costs nothing. */
  consume<D extends string = string>(
    policy: WithAnyText<RateLimitPolicy, D>,
    subject: Key,
    options?: { cost?: Amount },
  ): Promise<Decision> {
    const where = 'RateLimitService.consume';
    // Not async, which would be a second promise.
    try {
      if (options !== undefined) checkKnown(options, COST, where);
      return this.limiter.consume([this.check(policy, subject, options?.cost, where)], verdict);
    } catch (error) {
      return Promise.reject(error);
    }
  }

  /**
   * Spends from several limits, or from none if one of them has no room.
   *
   * @example
   * await limiter.consumeAll([{ policy: perUser, subject: id }, { policy: perTeam, subject: team }]);
   */
  consumeAll<D extends string = string>(
    items: WithAnyText<RateLimitItem[], D>,
  ): Promise<CombinedDecision> {
    const where = 'RateLimitService.consumeAll';
    try {
      if (!Array.isArray(items) || items.length === 0 || items.length > MAX_ITEMS) {
        throw invalidOption(where, 'items', `a list of 1 to ${MAX_ITEMS} limits`, items);
      }
      const checks: Check[] = [];
      for (const item of items as readonly RateLimitItem[]) {
        checkKnown(item, ITEM, where);
        checks.push(this.check(item.policy, item.subject, item.cost, where));
      }
      return this.limiter.consume(checks, combinedVerdict);
    } catch (error) {
      return Promise.reject(error);
    }
  }

  /** Tells what is left and whether `cost` would fit, and changes nothing. */
  async peek<D extends string = string>(
    policy: WithAnyText<RateLimitPolicy, D>,
    subject: Key,
    options: { cost?: Amount } = {},
  ): Promise<Decision> {
    const where = 'RateLimitService.peek';
    checkKnown(options, COST, where);
    return this.limiter.ask(
      'peek',
      [this.check(policy, subject, options.cost, where, true)],
      verdict,
    );
  }

  /**
   * Waits until `cost` fits, and spends it. Callers in one process are served in order. Rejects with
   * a `RateLimitedError` as soon as it is clear that `wait` is not enough.
   *
   * @example
   * await limiter.take({ name: 'vendor', limit: 5, window: '1s' }, vendor.id, { wait: '30s' });
   */
  async take<D extends string = string>(
    policy: WithAnyText<RateLimitPolicy, D>,
    subject: Key,
    options: WithAnyText<TakeOptions, D> = {},
  ): Promise<Decision> {
    const where = 'RateLimitService.take';
    checkKnown(options, ['cost', 'wait', 'signal'], where);
    const { cost, wait = Infinity, signal } = options;
    const check = this.check(policy, subject, cost, where);
    check.waitMs = checkWait(wait, where);
    await this.queues.take([check], checkSignal(signal, where));
    if (check.retryAfterMs > 0) throw new RateLimitedError(check.policy.name, check.retryAfterMs);
    return new Verdict([check]);
  }

  /** Gives back what a decision spent. False if it spent nothing, or was refunded before. */
  async refund(decision: Decision): Promise<boolean> {
    return this.limiter.refund(Verdict.checksOf(decision, 'RateLimitService.refund'));
  }

  /**
   * Makes what a decision spent `actual`, once. Less gives the difference back. More is recorded even
   * past the limit, and the subject is denied until that debt is freed. False if nothing was spent,
   * or the decision was settled or refunded before.
   *
   * @example
   * const decision = await limiter.consume(tokens, tenant, { cost: estimate });
   * await limiter.settle(decision, usage.totalTokens);
   */
  async settle(decision: Decision, actual: Amount): Promise<boolean> {
    const where = 'RateLimitService.settle';
    const checks = Verdict.checksOf(decision, where);
    if (checks.length > 1) {
      throw new ConfigurationError(`${where}: of several limits, settle each of "decisions".`);
    }
    return this.limiter.settle(checks[0]!, checkCost(actual, where, 'actual'));
  }

  /** `consume`, with the time until more is free as `resetMs`. @internal */
  hit(policy: RateLimitPolicy, subject: string, where: string): Promise<Decision> {
    const check = this.check(policy, subject, undefined, where);
    check.untilMore = true;
    return this.limiter.consume([check], verdict);
  }

  /**
   * Forgets the subject's count, and lifts a block or penalty. False if there was nothing. Given a
   * name in place of a policy, it scans Redis for the subject's counts under any window.
   *
   * @example
   * await limiter.reset('login', 'ada@example.com');
   */
  async reset<D extends string = string>(
    policy: WithAnyText<RateLimitPolicy, D> | string,
    subject: Key,
  ): Promise<boolean> {
    const where = 'RateLimitService.reset';
    if (typeof policy === 'string') {
      const encoded = isEveryone(subject) ? EVERYONE : encodeSubject(subject, where);
      return this.limiter.resetNamed(checkText(policy, where, 'name'), encoded, where);
    }
    const check = this.check(policy, subject, 0, where, true);
    await this.limiter.change('reset', check);
    return check.resetMs > 0;
  }

  /**
   * The subjects that have nothing left or are blocked, under the limits of all instances. It pages
   * through Redis as the loop goes on, in no order.
   *
   * @example
   * for await (const { subject } of limiter.limited({ name: 'login' })) console.log(subject);
   */
  limited(options: LimitedOptions = {}): AsyncGenerator<LimitedSubject, void, undefined> {
    return everyItem((cursor) => this.limitedPage(options, cursor));
  }

  /** One step of `limited`. @internal */
  limitedPage(options: LimitedOptions, cursor?: string): Promise<Page<LimitedSubject>> {
    return this.limiter.store.limited(new CountFilter(options, 'RateLimitService.limited'), cursor);
  }

  /** Denies the subject under this policy for `duration`. It never shortens an earlier block. */
  async block<D extends string = string>(
    policy: WithAnyText<RateLimitPolicy, D>,
    subject: Key,
    duration: AnyText<D>,
  ): Promise<void> {
    const where = 'RateLimitService.block';
    const blockMs = checkDuration(duration, where, 'duration', 1);
    const check = this.check(policy, subject, 0, where, true);
    await this.limiter.change(
      'block',
      Object.assign(check, { policy: { ...check.policy, blockMs } }),
    );
  }

  /**
   * @param orEveryone Accepts `[]`, which events give as the subject of a limit on all callers
   * together. Calls that spend refuse it: there it is more likely a list that is empty by mistake.
   */
  private check(
    given: object,
    subject: Key,
    cost: unknown,
    where: string,
    orEveryone = false,
  ): Check {
    const policy = this.policies.get(given as RateLimitPolicy, where);
    const spent = cost === undefined ? policy.cost : checkCost(cost, where);
    const everyone = orEveryone && isEveryone(subject);
    const encoded = everyone ? EVERYONE : encodeSubject(subject, where);
    return new Check(policy, encoded, spent, formerSpelling(encoded));
  }
}
