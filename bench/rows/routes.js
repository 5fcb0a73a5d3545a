import { setImmediate } from 'node:timers/promises';
import { Controller, Get, UseGuards } from '@nestjs/common';
import { Redis } from 'ioredis';
import { classWith, interlock, interlockModule, moduleOf } from '../contestants.js';

/** @import { ModuleMetadata } from '@nestjs/common' */
/** @import { Api, Decorator } from '../contestants.js' */
/** @import { Contestant, Row } from '../types.js' */

const LIMIT = 1e9;

/**
 * @param {string} platform
 * @param {ModuleMetadata['imports']} imports
 * @param {Decorator[]} decorators
 * @param {() => Promise<unknown>} handler
 * @returns {Promise<number>}
 */
async function serve(platform, imports, decorators, handler = async () => ({ ok: true })) {
  const { NestFactory } = await import('@nestjs/core');
  const adapter =
    platform === 'Fastify'
      ? new (await import('@nestjs/platform-fastify')).FastifyAdapter()
      : new (await import('@nestjs/platform-express')).ExpressAdapter();
  const controller = classWith([Get(), ...decorators], handler);
  Controller()(controller);
  const app = await NestFactory.create(moduleOf({ imports, controllers: [controller] }), adapter, {
    logger: ['error'],
  });
  await app.listen(0, '127.0.0.1');
  return Number(new URL(await app.getUrl()).port);
}

/**
 * @param {string} platform
 * @param {(api: Api) => Decorator[]} decorate
 * @returns {Contestant}
 */
function ours(platform, decorate) {
  /** @type {Contestant['start']} */
  const start = async (servers) =>
    serve(platform, [await interlockModule(servers)], decorate(await interlock()));
  return { name: 'nestjs-interlock', role: 'ours', start };
}

/**
 * @param {string} platform
 * @returns {Contestant[]}
 */
function throttler(platform) {
  return [false, true].map((enableAutoPipelining) => ({
    name: `@nestjs/throttler${enableAutoPipelining ? ', auto-pipelined' : ''}`,
    role: 'peer',
    async start(servers) {
      const { ThrottlerGuard, ThrottlerModule } = await import('@nestjs/throttler');
      const { ThrottlerStorageRedisService } = await import('@nest-lab/throttler-storage-redis');
      const storage = new ThrottlerStorageRedisService(
        new Redis({ ...servers.addresses[0], enableAutoPipelining }),
      );
      const module = ThrottlerModule.forRoot({
        throttlers: [{ limit: LIMIT, ttl: 60_000 }],
        storage,
      });
      return serve(platform, [module], [UseGuards(ThrottlerGuard)]);
    },
  }));
}

/** @type {(platform: string, role: Contestant['role']) => Contestant} */
const bare = (platform, role) => ({
  name: 'a bare route',
  role,
  start: () => serve(platform, [], []),
});

/** @type {Promise<unknown> | undefined} */
let turnEnd;
/**
 * Waiting for a batch has a server read many requests, and then write many responses. That is much
 * faster than doing both in turn, so the most that a guarded route can reach is a bare one that does so.
 * @param {string} platform
 * @returns {Contestant}
 */
const batched = (platform) => ({
  name: 'a bare route that answers in batches',
  role: 'reference',
  start: () =>
    serve(platform, [], [], async () => {
      await (turnEnd ??= setImmediate().then(() => (turnEnd = undefined)));
      return { ok: true };
    }),
});

/** @param {Api} api */
const limited = ({ RateLimited }) => [RateLimited({ limit: LIMIT, window: '1m' })];

let requests = 0;
/** @param {Api} api */
const locked = ({ Locked }) => [Locked('request', { byRequest: () => ++requests })];

/** @param {Api} api */
const idempotent = ({ Idempotent }) => [Idempotent({ scope: () => 'tenant' })];

/** @type {Row[]} */
export const routeRows = [
  ...['Fastify', 'Express'].map((platform) => ({
    id: platform.toLowerCase(),
    title: `guarded route on ${platform}`,
    lengthen: 2,
    contestants: [
      ours(platform, limited),
      ...throttler(platform),
      bare(platform, 'reference'),
      batched(platform),
    ],
  })),
  {
    id: 'fastify-locked',
    title: '`@Locked` with `byRequest` on Fastify',
    lengthen: 2,
    contestants: [ours('Fastify', locked), bare('Fastify', 'baseline'), batched('Fastify')],
  },
  {
    id: 'fastify-idempotent',
    title: '`@Idempotent` on Fastify, first requests',
    lengthen: 2,
    contestants: [ours('Fastify', idempotent), bare('Fastify', 'baseline')],
  },
];
