/**
 * Setting the package up, with its events and the keys and errors that all features share.
 *
 * @module module
 */
export type { Duration, Replicas } from './common/checks.js';
export {
  ClientGoneError,
  ConfigurationError,
  InterlockError,
  InvalidKeyError,
  RedisRefusedError,
  RedisUnavailableError,
  ShutdownError,
} from './common/errors.js';
export { InterlockEvents } from './common/events.js';
export type { InterlockEventMap } from './common/events.js';
export * from './concurrency/index.js';
export { InterlockModule } from './interlock.module.js';
export type { InterlockFeatureOptions, InterlockOptions } from './interlock.options.js';
export type { Key, KeyPart, ReportedKey } from './common/keys.js';
export * from './lock/index.js';
export type { InterlockTypes } from './nest/decorator.types.js';
export { RequestInterceptor as LockInterceptor } from './nest/request.interceptor.js';
export * from './once/index.js';
export * from './rate-limit/index.js';
export * from './script/index.js';
export { InjectRedis, REDIS_CLIENT } from './common/tokens.js';
export * from './transaction/index.js';
