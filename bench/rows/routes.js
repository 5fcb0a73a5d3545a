import { Controller, Get, UseGuards } from '@nestjs/common';
import { classWith, clientOf, interlock, interlockModule, moduleOf } from '../contestants.js';

const LIMIT = 1e9;

async function serve(platform, imports, decorators) {
  const { NestFactory } = await import('@nestjs/core');
  const adapter =
    platform === 'Fastify'
      ? new (await import('@nestjs/platform-fastify')).FastifyAdapter()
      : new (await import('@nestjs/platform-express')).ExpressAdapter();
  const controller = Reflect.decorate(
    [Controller()],
    classWith([Get(), ...decorators], async () => ({ ok: true })),
  );
  const app = await NestFactory.create(moduleOf({ imports, controllers: [controller] }), adapter, {
    logger: ['error'],
  });
  await app.listen(0, '127.0.0.1');
  return app.getHttpServer().address().port;
}

function ours(platform, decorate) {
  const start = async (servers) =>
    serve(platform, [await interlockModule(servers)], decorate(await interlock()));
  return { name: 'nestjs-interlock', role: 'ours', start };
}

function throttler(platform) {
  return [false, true].map((enableAutoPipelining) => ({
    name: `@nestjs/throttler${enableAutoPipelining ? ', auto-pipelined' : ''}`,
    role: 'rival',
    async start(servers) {
      const { ThrottlerGuard, ThrottlerModule } = await import('@nestjs/throttler');
      const { ThrottlerStorageRedisService } = await import('@nest-lab/throttler-storage-redis');
      const storage = new ThrottlerStorageRedisService(clientOf(servers, { enableAutoPipelining }));
      const module = ThrottlerModule.forRoot({
        throttlers: [{ limit: LIMIT, ttl: 60_000 }],
        storage,
      });
      return serve(platform, [module], [UseGuards(ThrottlerGuard)]);
    },
  }));
}

const bare = (platform, role) => ({
  name: 'a bare route',
  role,
  start: () => serve(platform, [], []),
});
const limited = ({ RateLimited }) => [RateLimited({ limit: LIMIT, window: '1m' })];

let requests = 0;
const locked = ({ Locked }) => [Locked('request', { byRequest: () => ++requests })];

export const routeRows = [
  ...Object.entries({ Fastify: 1.7, Express: 1 }).map(([platform, target]) => ({
    id: platform.toLowerCase(),
    title: `guarded route on ${platform}`,
    target,
    lengthen: 2,
    contestants: [ours(platform, limited), ...throttler(platform), bare(platform, 'reference')],
  })),
  {
    id: 'fastify-locked',
    title: '`@Locked` with `byRequest` on Fastify',
    lengthen: 2,
    contestants: [ours('Fastify', locked), bare('Fastify', 'rival')],
  },
];
