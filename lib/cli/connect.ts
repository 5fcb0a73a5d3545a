import { Module } from '@nestjs/common';
import type { INestApplicationContext } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { Cluster } from 'ioredis';
import type { RedisOptions } from 'ioredis';
import { ConfigurationError } from '../common/errors.js';
import { InterlockModule } from '../interlock.module.js';
import type { InterlockOptions } from '../interlock.options.js';
import { redisOptionsOf, templateOf } from '../redis/connection/clients.js';
import { Spreader } from '../redis/spread/spreader.js';

/** The options that say where the app keeps its keys. */
export interface Target {
  redis: string;
  prefix: string;
  keyPrefix?: string;
  sentinel?: string;
  quorum?: string[];
}

@Module({})
class CliModule {}

function optionsOf(url: string, flag: string, keyPrefix?: string): RedisOptions {
  // Read as written, a part of the password would be a host or a port, which errors name.
  if (/^\w+:\/\/[^/?#@]*[/?#].*@/.test(url.replace(/[?&]password=.*/, ''))) {
    throw new ConfigurationError(`${flag}: percent-encode "/", "?" and "#" in the password.`);
  }
  const options = redisOptionsOf(templateOf(url, 'nestjs-interlock', flag));
  return { ...options, keyPrefix: keyPrefix ?? options.keyPrefix };
}

/** The URL has a Sentinel's address, and the credentials and database of its primary. */
function throughSentinel({ host, port, ...options }: RedisOptions, name: string): RedisOptions {
  const { REDIS_SENTINEL_USERNAME, REDIS_SENTINEL_PASSWORD } = process.env;
  return {
    ...options,
    name,
    sentinels: [{ host, port }],
    sentinelUsername: REDIS_SENTINEL_USERNAME,
    sentinelPassword: REDIS_SENTINEL_PASSWORD,
    enableTLSForSentinelMode: Boolean(options.tls),
    sentinelTLS: options.tls && {},
  };
}

function clusterOf({ host, port, keyPrefix, username, password, tls }: RedisOptions): Cluster {
  const redisOptions = { username, password, tls };
  return new Cluster([{ host, port }], { lazyConnect: true, keyPrefix, redisOptions });
}

function boot(options: InterlockOptions): Promise<INestApplicationContext> {
  Spreader.beginsByItself = false;
  const imports = [InterlockModule.forRoot({ ...options, shutdownGrace: 0 })];
  const settings = { logger: false as const, abortOnError: false };
  return NestFactory.createApplicationContext({ module: CliModule, imports }, settings);
}

/** Boots the module as an app does, so that commands get the same services and checks. */
export async function connect(target: Target): Promise<INestApplicationContext> {
  const { prefix, keyPrefix, sentinel } = target;
  const server = optionsOf(target.redis, '--redis', keyPrefix);
  const quorum = target.quorum?.map((url) => optionsOf(url, '--quorum', keyPrefix));
  const options = { prefix, ...(quorum && { lock: { quorum } }) };
  if (sentinel) return boot({ ...options, redis: throughSentinel(server, sentinel) });
  try {
    return await boot({ ...options, redis: server });
  } catch (error) {
    const isNode =
      error instanceof ConfigurationError && /node of a Redis Cluster/.test(error.message);
    if (!isNode) throw error;
    return boot({ ...options, redis: clusterOf(server) });
  }
}
