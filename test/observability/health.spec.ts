import { Controller, Get } from '@nestjs/common';
import { HealthCheckService, TerminusModule } from '@nestjs/terminus';
import { InterlockEvents } from 'nestjs-interlock';
import { InterlockHealthIndicator } from 'nestjs-interlock/terminus';
import { startHttpApp } from '../support/app.js';
import { startRedis } from '../support/servers.js';
import { until } from '../support/waiting.js';

@Controller('health')
class HealthController {
  constructor(
    private readonly health: HealthCheckService,
    private readonly interlock: InterlockHealthIndicator,
  ) {}

  @Get()
  check() {
    return this.health.check([() => this.interlock.pingCheck('redis')]);
  }
}

async function start(options) {
  const { app, url } = await startHttpApp(options, {
    imports: [TerminusModule],
    controllers: [HealthController],
    providers: [InterlockHealthIndicator],
  });
  const check = async () => {
    const response = await fetch(`${url}/health`);
    return { http: response.status, ...((await response.json()) as any).details.redis };
  };
  return { app, check };
}

const UP = { http: 200, status: 'up' };
const down = (message) => ({ http: 503, status: 'down', message });

test.each([
  ['dead', 'kill', 'start'],
  ['silent', 'freeze', 'thaw'],
])('it is down while Redis is %s, and names no address', async (_, harm, heal) => {
  const redis = await startRedis();
  const { check } = await start({ redis: redis.url, timeout: 500 });
  expect(await check()).toEqual(UP);
  await redis[harm]();
  expect(await check()).toEqual(down('Redis is unavailable'));
  await redis[heal]();
  await until(async () => (await check()).http === 200);
});

test.each([3, 4])('a quorum of %i is up for as long as it has a majority', async (size) => {
  const [main, ...servers] = await Promise.all(
    Array.from({ length: size + 1 }, () => startRedis()),
  );
  const quorum = servers.map(({ url }) => url);
  const { app, check } = await start({ redis: main.url, timeout: 500, lock: { quorum } });
  const grants = [];
  app.get(InterlockEvents).on('lock.granted', (event) => grants.push(event));

  await servers[0].kill();
  expect(await check()).toEqual(UP);
  await until(async () => (await servers[2].client.keys('*lock:health*')).length === 0);
  await servers[1].kill();
  expect(await check()).toEqual(down('No majority of the lock quorum is available'));
  expect(grants).toEqual([]);
});
