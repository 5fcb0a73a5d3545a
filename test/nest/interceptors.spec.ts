import { Controller, Get, Param, UseInterceptors } from '@nestjs/common';
import {
  Idempotent,
  Locked,
  LockService,
  RateLimited,
  RateLimitService,
  settleCost,
} from 'nestjs-interlock';
import { defaultIfEmpty, Subject, takeUntil } from 'rxjs';
import { startHttpApp } from '../support/app.js';
import { startRedis } from '../support/servers.js';
import { until } from '../support/waiting.js';

const budget = { name: 'tokens', limit: 1000, window: '1h' } as const;
const byId = (request) => request.params.id;

/** Goes on with each request when it is told to, in the async context of whoever tells it. */
const queue = {
  waiting: [] as (() => void)[],
  intercept: (_, next) =>
    new Promise((resolve) => queue.waiting.push(() => resolve(next.handle()))),
  async release(count = 1) {
    await until(() => queue.waiting.length === count);
    for (const go of queue.waiting.splice(0)) go();
  },
};

@Controller('class')
@UseInterceptors(queue)
@Locked('class', { wait: 0 })
class Queued {
  @Get('plain')
  plain() {
    return 'ran';
  }

  @Get('locked')
  @Locked('handler', { byRequest: () => 1, wait: 0 })
  locked() {
    return 'ran';
  }

  @Get('once')
  @Idempotent({ scope: false, wait: 0 })
  async once() {
    return 'ran';
  }
}

@Controller()
class Chat {
  @Get('chat/:id')
  @UseInterceptors(queue)
  @RateLimited({ ...budget, cost: 400, byRequest: byId })
  chat(@Param('id') id: string) {
    return settleCost(Number(id));
  }
}

const givesUp = new Subject<void>();

@Controller()
@UseInterceptors({
  intercept: (_, next) => next.handle().pipe(takeUntil(givesUp), defaultIfEmpty('gave up')),
})
class Impatient {
  runs = 0;

  @Get('impatient/:id')
  @Locked('impatient', { byRequest: byId })
  run() {
    this.runs++;
  }
}

let app, url, server;
beforeAll(async () => {
  server = await startRedis();
  ({ app, url } = await startHttpApp(
    { redis: server.url },
    { controllers: [Queued, Chat, Impatient] },
  ));
});

describe('behind an interceptor that loses the async context', () => {
  test.each(['plain', 'locked', 'once'])('the %s handler takes its locks once', async (path) => {
    const reply = fetch(`${url}/class/${path}`, { headers: { 'Idempotency-Key': 'k' } });
    await queue.release();
    expect(await (await reply).text()).toBe('ran');
  });

  test('each request settles its own cost', async () => {
    const replies = ['10', '20'].map(async (id) => (await fetch(`${url}/chat/${id}`)).text());
    await queue.release(2);
    expect(await Promise.all(replies)).toEqual(['true', 'true']);
    const left = async (id) => (await app.get(RateLimitService).peek(budget, id)).remaining;
    expect([await left('10'), await left('20')]).toEqual([990, 980]);
  });
});

describe('a request that an outer interceptor gives up on', () => {
  test('leaves the queue of its lock', async () => {
    const locks = app.get(LockService);
    const waiting = async () => (await locks.inspect('impatient:held')).waiting;
    const lock = await locks.acquire('impatient:held');
    const reply = fetch(`${url}/impatient/held`);
    await until(async () => (await waiting()) === 1);
    givesUp.next();
    expect(await (await reply).text()).toBe('gave up');
    await until(async () => (await waiting()) === 0);
    await lock.release();
    expect(app.get(Impatient).runs).toBe(0);
  });

  test('does not run under a lock that was already on its way', async () => {
    await server.client.client('PAUSE', 10_000, 'WRITE');
    const reply = fetch(`${url}/impatient/free`);
    await until(() => givesUp.observed);
    givesUp.next();
    expect(await (await reply).text()).toBe('gave up');
    await server.client.client('UNPAUSE');
    await app.get(LockService).withLock('impatient:free', () => {});
    expect(app.get(Impatient).runs).toBe(0);
  });
});
