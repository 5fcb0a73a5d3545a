/**
 * Types that public signatures name, and that no entry point exports.
 *
 * @module supporting-types
 */
export type { AnyText, WithAnyText } from '../../lib/common/checks.js';
export type { LimitEvent, LockEvent, OnceEvent } from '../../lib/common/events.js';
export type { IdempotencyCode } from '../../lib/common/idempotency.error.js';
export type { OnBusy } from '../../lib/lock/decorators/locked.decorator.js';
export type {
  AnyMethod,
  AsyncMethodDecorator,
  DefaultRequest,
  Eventually,
  KeyResult,
  RequestArgs,
} from '../../lib/nest/decorator.types.js';
export type { JsonMethodDecorator } from '../../lib/once/decorators/idempotent.decorator.js';
export type { Amount, SharedLimitOptions } from '../../lib/rate-limit/rate-limit.options.js';
export type { RedisSource } from '../../lib/redis/connection/clients.js';
export type {
  CredentialsProvider,
  RedisCredentials,
} from '../../lib/redis/connection/credentials.js';
export type { ReplyDecorator } from '../../lib/script/atomic-script.decorator.js';
