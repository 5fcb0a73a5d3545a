/**
 * Rate limits, quotas and budgets.
 *
 * @module rate-limits
 */
export type { CombinedDecision, Decision } from './decision.js';
export type { LimitedOptions, LimitedSubject } from './limited.js';
export { accountSubject, ipSubject } from './subject.js';
export { RateLimited, SkipRateLimit } from './rate-limit.decorators.js';
export { RateLimitedError } from './rate-limit.errors.js';
export { RateLimitGuard } from './rate-limit.guard.js';
export type {
  ArgumentLimitOptions,
  CalendarWindow,
  OnUnavailable,
  PlainLimitOptions,
  RateLimitAlgorithm,
  RateLimitHeaders,
  RateLimitItem,
  RateLimitModuleOptions,
  RateLimitOutcome,
  RateLimitPolicy,
  RateLimitStage,
  RequestLimitOptions,
  TakeOptions,
} from './rate-limit.options.js';
export { settleCost } from './routes/settle-cost.js';
export { RateLimitService } from './rate-limit.service.js';
