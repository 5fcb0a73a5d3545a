import { createHash } from 'node:crypto';
import type { OnApplicationShutdown, OnModuleInit } from '@nestjs/common';
import { checkKnown, MAX_DURATION_MS } from '../common/checks.js';
import type { WithAnyText } from '../common/checks.js';
import { InterlockEvents } from '../common/events.js';
import { ShutdownGrace } from '../common/shutdown-grace.js';
import { connectionSettings } from '../interlock.options.js';
import type { InterlockOptions } from '../interlock.options.js';
import { CapacityQueues } from '../rate-limit/capacity-queues.js';
import { Limiter } from '../rate-limit/limiter.js';
import { MAX_LIMIT, MAX_NAME_LENGTH } from '../rate-limit/policy.js';
import type { OnUnavailable } from '../rate-limit/rate-limit.options.js';
import { RateLimitService } from '../rate-limit/rate-limit.service.js';
import { RateLimitSettings } from '../rate-limit/settings.js';
import { RedisLimitStore } from '../rate-limit/store/redis-limit-store.js';
import { encodeSubject } from '../rate-limit/subject.js';
import { templateOf } from '../redis/connection/clients.js';
import type { RedisSource } from '../redis/connection/clients.js';
import { ConnectionManager } from '../redis/connection-manager.js';

/** The options of a storage that has its own connection. */
export interface ThrottlerStorageOptions extends Pick<InterlockOptions, 'prefix' | 'timeout'> {
  /** What happens while Redis is down. Default `'reject'`. */
  onUnavailable?: OnUnavailable;
}

/** What `@nestjs/throttler` expects of a storage. Its times are in seconds. */
export interface ThrottlerRecord {
  /** The hits in the window, or one more than the limit if this one is denied. */
  totalHits: number;
  /** The time until the oldest hit is freed. */
  timeToExpire: number;
  /** Whether this hit is denied. */
  isBlocked: boolean;
  /** The time until a hit can pass again. */
  timeToBlockExpire: number;
}

const WHERE = 'InterlockThrottlerStorage';

interface Session {
  service: RateLimitService;
  manager?: ConnectionManager;
}

const digestOf = (text: unknown) => createHash('sha256').update(String(text)).digest('hex');

/** The throttler's `generateKey` may give any string, also one that is empty or too long for us. */
function subjectOf(key: string): string {
  try {
    encodeSubject(key, WHERE);
    return key;
  } catch {
    return digestOf(key);
  }
}

function ownSession(redis: RedisSource, options: ThrottlerStorageOptions): Session {
  checkKnown(options, ['prefix', 'timeout', 'onUnavailable'], WHERE);
  const { onUnavailable, ...connection } = options;
  const settings = new RateLimitSettings({ rateLimit: { onUnavailable } });
  const events = new InterlockEvents();
  const template = templateOf(redis, WHERE, 'redis');
  const manager = new ConnectionManager(template, connectionSettings(connection), events);
  const limiter = new Limiter(new RedisLimitStore(manager), events);
  const queues = new CapacityQueues(limiter, new ShutdownGrace({}));
  return { manager, service: new RateLimitService(limiter, queues, settings) };
}

/**
 * A Redis storage for `@nestjs/throttler` 6, on the sliding window. Give it what the module's `redis`
 * option takes, or the app's `RateLimitService` to share that connection.
 *
 * @example
 * ThrottlerModule.forRoot({
 *   throttlers: [{ limit: 10, ttl: 60_000 }],
 *   storage: new InterlockThrottlerStorage('redis://127.0.0.1:6379'),
 * });
 */
export class InterlockThrottlerStorage implements OnModuleInit, OnApplicationShutdown {
  private readonly open: () => Session;
  private session: Session | undefined;
  /** Apps that are made from one module share its storage. One whose boot failed may leave twice. */
  private apps = 0;

  /** Shares the app's connection. */
  constructor(service: RateLimitService);
  /** Opens a connection of its own, and needs no `InterlockModule`. */
  constructor(redis: RedisSource, options?: WithAnyText<ThrottlerStorageOptions, string>);
  constructor(source: RateLimitService | RedisSource, options: object = {}) {
    this.open = () =>
      source instanceof RateLimitService ? { service: source } : ownSession(source, options);
    this.session = this.open();
  }

  /** Called by `ThrottlerGuard` for each request and throttler. Its times are in milliseconds. */
  async increment(
    key: string,
    ttl: number,
    limit: number,
    blockDuration: number,
    throttlerName: string,
  ): Promise<ThrottlerRecord> {
    // The throttler takes any number. With a block it admits up to `limit`, and without, until that.
    const admitted = blockDuration <= 0 ? Math.ceil(limit) : Math.floor(limit);
    if (!(admitted < 1) && !(admitted < Infinity && ttl > 0)) {
      const timeToExpire = Math.ceil(ttl / 1000) || 0;
      return { totalHits: 1, timeToExpire, isBlocked: false, timeToBlockExpire: 0 };
    }
    const name = `throttler.${throttlerName}`;
    const policy = {
      name: name.length > MAX_NAME_LENGTH ? `throttler.${digestOf(name)}` : name,
      limit: Math.min(Math.max(admitted, 1), MAX_LIMIT),
      window: Math.min(Math.max(ttl || 0, 1), MAX_DURATION_MS),
      blockFor: Math.min(Math.max(blockDuration || 0, 0), MAX_DURATION_MS),
      // A cost that cannot fit denies everything.
      cost: admitted < 1 ? 2 : 1,
    };
    const { service } = (this.session ??= this.open());
    const { allowed, remaining, resetMs, retryAfterMs } = await service.hit(
      policy,
      subjectOf(key),
      WHERE,
    );
    const blockedMs =
      retryAfterMs === Infinity ? Math.max(policy.blockFor, policy.window) : retryAfterMs;
    return {
      totalHits: allowed ? policy.limit - remaining : limit + 1,
      timeToExpire: Math.ceil(resetMs / 1000),
      isBlocked: !allowed,
      timeToBlockExpire: Math.ceil(blockedMs / 1000),
    };
  }

  /** Connects, if the connection is its own. Refused credentials fail the boot. */
  async onModuleInit(): Promise<void> {
    this.apps++;
    try {
      await (this.session ??= this.open()).manager?.connect();
    } catch (error) {
      await this.onApplicationShutdown();
      throw error;
    }
  }

  /** Closes the connection with the last app, if it is its own. A later app opens another. */
  async onApplicationShutdown(): Promise<void> {
    this.apps = Math.max(this.apps - 1, 0);
    const manager = this.session?.manager;
    if (this.apps > 0 || !manager) return;
    this.session = undefined;
    await manager.close();
  }
}
