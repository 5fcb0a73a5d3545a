import { Controller, Get, Param, UseInterceptors } from '@nestjs/common';
import {
  currentLocks,
  currentRun,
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

const scope = () => ({
  locks: currentLocks().map(({ key }) => key),
  attempt: currentRun()?.attempt,
});

@Controller('scope')
@UseInterceptors(queue)
@Locked('outer', { byRequest: byId })
class ClassScope {
  @Get('class/:id')
  plain() {
    return scope();
  }
}

@Controller('scope')
class HandlerScope {
  @Get('request/:id')
  @UseInterceptors(queue)
  @Locked('request', { byRequest: byId })
  locked() {
    return scope();
  }

  @Get('call/:id')
  @UseInterceptors(queue)
  @Locked('call', { by: (id) => id })
  async call(@Param('id') _id: string) {
    return scope();
  }

  @Get('once/:id')
  @UseInterceptors(queue)
  @Idempotent({ scope: false })
  async once() {
    return scope();
  }

  @Get('release/:id')
  @Idempotent({ scope: false })
  @Locked('stranger', { byRequest: byId })
  async release() {
    await queue.release();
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
    { controllers: [Queued, Chat, ClassScope, HandlerScope, Impatient] },
  ));
});

describe('behind an interceptor that loses the async context', () => {
  const get = (path, key) => fetch(`${url}/scope/${path}`, { headers: { 'Idempotency-Key': key } });
  let requests = 0;

  test.each(['plain', 'locked', 'once'])('the %s handler takes its locks once', async (path) => {
    const reply = fetch(`${url}/class/${path}`, { headers: { 'Idempotency-Key': 'k' } });
    await queue.release();
    expect(await (await reply).text()).toBe('ran');
  });

  describe.each([
    ['in no context', () => queue.release()],
    ["in another request's", (id) => get(`release/${id}`, `other-${id}`)],
  ])('a handler that goes on %s', (_, release) => {
    test.each([
      ['class', (id) => ({ locks: [`outer:${id}`] })],
      ['request', (id) => ({ locks: [`request:${id}`] })],
      ['call', (id) => ({ locks: [`call:${id}`] })],
      ['once', () => ({ locks: [], attempt: 1 })],
    ])('sees its own locks and run: %s', async (path, expected) => {
      const id = ++requests;
      const [reply] = await Promise.all([get(`${path}/${id}`, `own-${id}`), release(id)]);
      expect(await reply.json()).toEqual(expected(id));
    });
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
