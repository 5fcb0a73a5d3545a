/**
 * Caps on calls in flight.
 *
 * @module concurrency
 */
export { ConcurrencyLimited } from './concurrency-limited.decorator.js';
export type {
  ArgumentConcurrencyOptions,
  RequestConcurrencyOptions,
} from './concurrency-limited.decorator.js';
