/**
 * Work that must not be repeated.
 *
 * @module once
 */
export { IdempotencyError } from '../common/idempotency.error.js';
export { currentRun } from './decorators/handler-run.js';
export { Idempotent } from './decorators/idempotent.decorator.js';
export type {
  IdempotentOptions,
  RequestIdempotentOptions,
} from './decorators/idempotent.options.js';
export { OncePerTick } from './decorators/once-per-tick.decorator.js';
export type { OncePerTickOptions } from './decorators/once-per-tick.decorator.js';
export { IdempotencyKeyError } from './http/idempotency-key.js';
export type { OnceOptions } from './once.options.js';
export { OnceService } from './once.service.js';
export type { AbandonedRun, OnceResult } from './once.service.js';
export type { Jsonified } from './outcome.js';
export type { OnceRun } from './run.js';
