import {
  checkDuration,
  checkFunction,
  checkInteger,
  checkKnown,
  checkOneOf,
  invalidOption,
} from './common/checks.js';
import type { Duration } from './common/checks.js';
import type { LockModuleOptions } from './lock/index.js';
import type { RateLimitModuleOptions } from './rate-limit/index.js';
import type { RedisSource } from './redis/connection/clients.js';
import type { CredentialsProvider } from './redis/connection/credentials.js';
import type { ConnectionSettings } from './redis/connection-manager.js';
import type { ScriptModuleOptions } from './script/index.js';
import { MODULE } from './common/tokens.js';
import type { TransactionModuleOptions } from './transaction/index.js';

/** The options of `InterlockModule`. */
export interface InterlockOptions extends ScriptModuleOptions, TransactionModuleOptions {
  /**
   * A URL, ioredis options (Sentinel too), or a `Redis` or `Cluster` instance. An instance is used
   * for its settings only. Default `'redis://127.0.0.1:6379'`.
   */
  redis?: RedisSource;
  /** Asked at each connect to `redis`, for a password that expires or is rotated. */
  credentials?: CredentialsProvider;
  /** Whether to keep locks and once-records on a Redis that may evict any key. Default `'refuse'`. */
  eviction?: 'refuse' | 'accept';
  /** Names this process as the owner of its locks. Default: the host name and the process id. */
  instance?: string;
  /** Starts the name of every key that the package keeps. Default `'interlock'`. */
  prefix?: string;
  /** The deadline of one Redis operation, reconnects included. Default `'2s'`. */
  timeout?: Duration;
  /** How many operations may wait for Redis before more are refused. Default 250,000. */
  maxPending?: number;
  /** How long holders and waiters get to finish at shutdown. Default `'10s'`. */
  shutdownGrace?: Duration;
  /** Defaults for locks, and the servers for Redlock. */
  lock?: LockModuleOptions;
  /** Global limits, and defaults for all limits. */
  rateLimit?: RateLimitModuleOptions;
}

/** The options of `InterlockModule.forFeature`. */
export interface InterlockFeatureOptions extends Pick<ScriptModuleOptions, 'scripts'> {
  /** Limits on every handler of the importing module. Each is one count over all of them. */
  limits?: RateLimitModuleOptions['global'];
}

const KNOWN: (keyof InterlockOptions)[] = [
  'redis',
  'credentials',
  'eviction',
  'instance',
  'prefix',
  'timeout',
  'maxPending',
  'shutdownGrace',
  'lock',
  'rateLimit',
  'scripts',
  'scripting',
  'transactions',
];

const MAX_TIMEOUT_MS = 3_600_000;

export function connectionSettings(options: InterlockOptions): ConnectionSettings {
  checkKnown(options, KNOWN, MODULE);
  const { prefix = 'interlock', timeout = '2s', maxPending = 250_000 } = options;
  if (typeof prefix !== 'string' || !/^[^{}]+$/.test(prefix)) {
    throw invalidOption(MODULE, 'prefix', 'a non-empty string without braces', prefix);
  }
  const timeoutMs = checkDuration(timeout, MODULE, 'timeout', 1);
  if (timeoutMs > MAX_TIMEOUT_MS)
    throw invalidOption(MODULE, 'timeout', 'an hour or less', timeout);
  const { credentials } = options;
  if (credentials !== undefined) checkFunction(credentials, MODULE, 'credentials');
  return {
    prefix,
    timeoutMs,
    credentials,
    eviction: checkOneOf(options.eviction ?? 'refuse', MODULE, 'eviction', ['refuse', 'accept']),
    maxPending: checkInteger(maxPending, MODULE, 'maxPending', 1),
  };
}
