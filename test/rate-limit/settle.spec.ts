import { Controller, Get, Injectable, Query } from '@nestjs/common';
import { ConfigurationError, Idempotent, RateLimited, settleCost } from 'nestjs-interlock';
import { defer, lastValueFrom } from 'rxjs';
import type { Observable } from 'rxjs';
import { recordingLogger } from '../support/app.js';
import { startProxy } from '../support/servers.js';
import { gate, until } from '../support/waiting.js';
import { ALGORITHMS, PLATFORMS, serve, sharedRedis, startLimiter } from './support.js';
import { useVirtualClock } from './virtual-clock.js';

const server = sharedRedis();
const budget = { name: 'tokens', limit: 1000, window: '1h' } as const;

describe.each([
  ...ALGORITHMS.map((algorithm) => ({ algorithm })),
  { window: { calendar: 'hour' } },
])('%j', (options) => {
  const policy = { ...budget, ...options };
  let limiter, clock;
  const left = async () => (await limiter.peek(policy, 'a')).remaining;
  const spend = (cost) => limiter.consume(policy, 'a', { cost });

  beforeAll(async () => {
    const started = await startLimiter(server);
    limiter = started.limiter;
    clock = useVirtualClock(started.app);
  });

  test('less gives the difference back, once, and a refund the rest', async () => {
    const decision = await spend(600);
    expect(await Promise.all([100, 0].map((n) => limiter.settle(decision, n)))).toEqual([
      true,
      false,
    ]);
    await spend(50);
    expect(await left()).toBe(850);
    expect(await limiter.refund(decision)).toBe(true);
    expect(await left()).toBe(950);
  });

  test('more is recorded past the limit, and denies until it is freed', async () => {
    expect(await limiter.settle(await spend(1), 1350n)).toBe(true);
    const { allowed, remaining, retryAfterMs } = await spend(1);
    expect([allowed, remaining, (await spend(0)).allowed]).toEqual([false, 0, false]);
    clock.micros += (retryAfterMs - 1) * 1000;
    expect((await spend(1)).allowed).toBe(false);
    clock.micros += 1000;
    expect((await spend(1)).allowed).toBe(true);
  });

  test('an estimate of 0 can be settled, also after its window, and refunded', async () => {
    const decision = await spend(0);
    clock.micros += 7_200_000_000;
    await limiter.settle(decision, 300);
    expect(await left()).toBe(700);
    expect(await limiter.refund(decision)).toBe(true);
    expect(await left()).toBe(1000);
  });

  test('a denial, a peek and a refunded decision have nothing to settle', async () => {
    const refunded = await spend(5);
    await limiter.refund(refunded);
    for (const decision of [await spend(2000), await limiter.peek(policy, 'a'), refunded]) {
      expect(await limiter.settle(decision, 7)).toBe(false);
    }
    expect(await left()).toBe(1000);
  });

  test('the largest debts leave the state small and readable', async () => {
    const decisions = await Promise.all(Array.from({ length: 200 }, () => spend(1)));
    for (const decision of decisions) {
      clock.micros += 17_000_000;
      await limiter.settle(decision, Number.MAX_SAFE_INTEGER);
    }
    expect((await spend(1)).allowed).toBe(false);
    const [key] = await server.client.keys('*limit:*');
    expect(await server.client.strlen(key)).toBeLessThan(1127);
  });
});

test('bad amounts are refused and use nothing up, and several limits are settled one by one', async () => {
  const { limiter } = await startLimiter(server);
  const all = await limiter.consumeAll(['a', 'b'].map((subject) => ({ policy: budget, subject })));
  await expect(limiter.settle(all, 5)).rejects.toThrow(/each of "decisions"/);
  for (const bad of [-1, 1.5, NaN, '5', undefined] as any[]) {
    await expect(limiter.settle(all.decisions[1], bad)).rejects.toThrow(/"actual" must be/);
  }
  await limiter.settle(all.decisions[1], 400);
  expect((await limiter.peek(budget, 'b')).remaining).toBe(600);
});

test('a settle that did not reach Redis can be made again', async () => {
  const proxy = await startProxy(server);
  const { limiter } = await startLimiter(proxy, { timeout: 300 });
  const decision = await limiter.consume(budget, 'a');
  proxy.refuse();
  await until(() =>
    limiter.peek(budget, 'a').then(
      () => false,
      () => true,
    ),
  );
  await expect(limiter.settle(decision, 400)).rejects.toMatchObject({ outcome: 'not-run' });
  proxy.heal();
  await until(() => limiter.settle(decision, 400).catch(() => false));
  expect((await limiter.peek(budget, 'a')).remaining).toBe(600);
});

test.each(PLATFORMS)('on %s, settleCost goes to the limits that have a cost', async (platform) => {
  @Controller()
  class Routes {
    @Get()
    @RateLimited({ name: 'calls', limit: 10, window: '1h' })
    @RateLimited({ ...budget, cost: 1, byRequest: () => 'a' })
    async chat(@Query('used') used) {
      await Promise.resolve();
      void settleCost(Number(used));
    }
  }
  const { statuses, limiter } = await serve(server, { platform, controllers: [Routes] });
  expect(await statuses(4, '/?used=450')).toEqual([200, 200, 200, 429]);
  expect(
    (await limiter.peek({ name: 'calls', limit: 10, window: '1h' }, '127.0.0.1')).remaining,
  ).toBe(7);
});

test('in methods, settleCost finds its own call, by name if it is given one', async () => {
  @Injectable()
  class Model {
    @RateLimited({ ...budget, cost: 100, by: (user) => user })
    @RateLimited({ ...budget, name: 'images', cost: 1, by: (user) => user })
    async chat(user, used) {
      await new Promise(setImmediate);
      return settleCost(used, 'tokens');
    }

    @RateLimited({ ...budget, cost: 100, by: (user) => user })
    stream(_user): Observable<boolean> {
      return defer(() => settleCost(30));
    }

    @RateLimited({ ...budget, cost: 100, skip: () => true })
    async skipped() {
      return settleCost(5);
    }

    @RateLimited(budget)
    async withoutCost() {
      return settleCost(5);
    }
  }
  const { app, limiter } = await startLimiter(server, {}, { providers: [Model] });
  const model = app.get(Model);
  await Promise.all([model.chat('a', 10), model.chat('b', 500), lastValueFrom(model.stream('c'))]);
  const left = async (user, name = 'tokens') =>
    (await limiter.peek({ ...budget, name }, user)).remaining;
  expect([await left('a'), await left('b'), await left('c'), await left('b', 'images')]).toEqual([
    990, 500, 970, 999,
  ]);
  expect(await model.skipped()).toBe(false);
  await expect(model.withoutCost()).rejects.toThrow(/has a "cost" option.*"cost: 1"/);
  expect(() => settleCost(1)).toThrow(ConfigurationError);
});

test('a count that two limits share is settled once', async () => {
  @Controller()
  @RateLimited({ ...budget, cost: 100 })
  class Routes {
    @Get() @RateLimited({ ...budget, cost: 300 }) get(@Query('used') used) {
      return settleCost(Number(used));
    }
  }
  const { get, limiter } = await serve(server, { controllers: [Routes] });
  await get('/?used=40');
  await get('/?used=500');
  expect((await limiter.peek(budget, '127.0.0.1')).remaining).toBe(460);
});

test('a settleCost that fails is logged, and fails nothing', async () => {
  const proxy = await startProxy(server);
  @Injectable()
  class Model {
    @RateLimited({ ...budget, cost: 1 })
    async chat() {
      proxy.refuse();
      return settleCost(9);
    }
  }
  const logger = recordingLogger();
  const { app } = await startLimiter(proxy, { timeout: 300 }, { providers: [Model], logger });
  expect(await app.get(Model).chat()).toBe(false);
  expect(logger.lines).toContainEqual(expect.stringMatching(/^error: settleCost/));
});

test.each(PLATFORMS)('on %s, a replay costs 1 and not the estimate', async (platform) => {
  const calls = { name: 'calls', limit: 10, window: '1h' } as const;
  @Controller()
  class Routes {
    @Get()
    @Idempotent({ scope: false })
    @RateLimited({ ...calls, byRequest: () => 'a' })
    @RateLimited({ ...budget, cost: 400, byRequest: () => 'a' })
    chat() {
      return settleCost(100);
    }
  }
  const { app, limiter } = await serve(server, { platform, controllers: [Routes] });
  const url = await app.getUrl();
  for (let i = 0; i < 5; i++) {
    const response = await fetch(url, { headers: { 'Idempotency-Key': 'k' } });
    expect([response.status, await response.text()]).toEqual([200, 'true']);
    await until(async () => (await limiter.peek(budget, 'a')).remaining === 900 - i);
  }
  expect((await limiter.peek(calls, 'a')).remaining).toBe(5);
});

test('a repeat that is refused costs 1 and not the estimate', async () => {
  const [started, finish] = [gate(), gate()];
  @Controller()
  class Routes {
    @Get()
    @Idempotent({ scope: false, wait: 0 })
    @RateLimited({ ...budget, cost: 200, byRequest: () => 'a' })
    async chat() {
      started.open();
      await finish;
    }
  }
  const { app, limiter } = await serve(server, { controllers: [Routes] });
  const url = await app.getUrl();
  const status = async (query = '', key = 'k') =>
    (await fetch(url + query, { headers: { 'Idempotency-Key': key } })).status;
  const first = status();
  await started;
  expect([await status(), await status('?other'), await status('', 'a b')]).toEqual([
    409, 422, 400,
  ]);
  finish.open();
  await first;
  await until(async () => (await limiter.peek(budget, 'a')).remaining === 797);
});

test("a method's replay settles its own estimate, and not its caller's", async () => {
  @Injectable()
  class Model {
    @Idempotent({ by: () => 'k' })
    @RateLimited({ ...budget, cost: 400, by: () => 'inner' })
    async limited() {
      await settleCost(100);
    }

    @Idempotent({ by: () => 'k' })
    async unlimited() {}

    @RateLimited({ ...budget, cost: 400, by: () => 'outer' })
    async outer() {
      for (let i = 0; i < 2; i++) await Promise.all([this.limited(), this.unlimited()]);
      return settleCost(300);
    }
  }
  const { app, limiter } = await startLimiter(server, {}, { providers: [Model] });
  expect(await app.get(Model).outer()).toBe(true);
  await until(async () => (await limiter.peek(budget, 'inner')).remaining === 899);
  expect((await limiter.peek(budget, 'outer')).remaining).toBe(700);
});

test('a mistake in settleCost keeps the estimate, and fails only an enforced call', async () => {
  @Injectable()
  class Model {
    @RateLimited({ ...budget, cost: 10, by: () => 'a', enforce: (enforced) => enforced })
    async chat(_enforced: boolean, used, name?) {
      return settleCost(used, name);
    }
  }
  const logger = recordingLogger();
  const { app, limiter } = await startLimiter(server, {}, { providers: [Model], logger });
  const model = app.get(Model);
  for (const [used, name, problem] of [
    [undefined, undefined, '"actual" must be'],
    [1.5, 'tokens', '"actual" must be'],
    [5, 'nope', 'no limit named "nope"'],
  ] as const) {
    await expect(model.chat(true, used, name)).rejects.toThrow(problem);
    expect(await model.chat(false, used, name)).toBe(false);
    expect(logger.lines.at(-1)).toContain(problem);
  }
  expect((await limiter.peek(budget, 'a')).remaining).toBe(940);
});
