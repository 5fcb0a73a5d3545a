export type { Duration, Replicas } from './checks.js';
export {
  ConfigurationError,
  InterlockError,
  InvalidKeyError,
  RedisRefusedError,
  RedisUnavailableError,
  ShutdownError,
} from './errors.js';
export { InterlockEvents } from './events.js';
export type { InterlockEventMap } from './events.js';
export { InterlockModule } from './interlock.module.js';
export type { InterlockOptions } from './interlock.options.js';
export type { Key, KeyPart } from './keys.js';
export * from './lock/index.js';
export * from './rate-limit/index.js';
export * from './script/index.js';
export { InjectRedis, REDIS_CLIENT } from './tokens.js';
export * from './transaction/index.js';
