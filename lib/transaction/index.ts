/**
 * `WATCH` and `MULTI`, with retries.
 *
 * @module transactions
 */
export { TransactionError } from './transaction.errors.js';
export type { AppliedCommand, FailedCommand } from './transaction.errors.js';
export type { TransactionModuleOptions, TransactionOptions } from './transaction.options.js';
export { TransactionService } from './transaction.service.js';
export type { TransactionResult } from './transaction.service.js';
