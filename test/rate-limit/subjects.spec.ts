import { Controller, Get } from '@nestjs/common';
import fc from 'fast-check';
import { InterlockEvents, ipSubject, RateLimited } from 'nestjs-interlock';
import { admitted, ALGORITHMS, serve, sharedRedis, startLimiter } from './support.js';

const server = sharedRedis();
const api = { name: 'api', limit: 2, window: '1m' };

test.each(['org:7', 'user:', ':', '#all', '2001:db8::1', ipSubject('2001:db8::1'), 'a%3Ab'])(
  '%p names one count in a decorator and in the service',
  async (subject) => {
    @Controller()
    class Routes {
      @Get() @RateLimited({ ...api, byRequest: () => subject }) get() {}
    }
    const { statuses, limiter } = await serve(server, { controllers: [Routes] });
    expect(await statuses(3)).toEqual([200, 200, 429]);
    expect((await limiter.peek(api, subject)).remaining).toBe(0);
    await limiter.reset(api, subject);
    expect(await statuses(1)).toEqual([200]);
    await limiter.block(api, subject, '1h');
    expect(await statuses(1)).toEqual([429]);
  },
);

test('a string never reaches the count or the block of a list', async () => {
  const { limiter } = await startLimiter(server);
  await limiter.consume(api, ['admin', 1], { cost: 2 });
  await limiter.block(api, ['admin', 2], '1h');
  const decisions = await Promise.all(['admin:1', 'admin:2'].map((s) => limiter.consume(api, s)));
  await limiter.reset(api, 'admin:1');
  expect([admitted(decisions), (await limiter.peek(api, ['admin', 1])).remaining]).toEqual([2, 0]);
});

test('a string and a list in one decision are each charged once', async () => {
  const { limiter } = await startLimiter(server);
  const subjects = ['admin:1', ['admin', 1]];
  const { allowed } = await limiter.consumeAll(
    subjects.map((subject) => ({ policy: api, subject })),
  );
  const after = await Promise.all(subjects.map((subject) => limiter.peek(api, subject)));
  expect([allowed, ...after.map(({ remaining }) => remaining)]).toEqual([true, 1, 1]);
});

test('a reported subject names the same count when it is passed back', async () => {
  const { app, limiter } = await startLimiter(server);
  let reported;
  app.get(InterlockEvents).on('limit.allowed', ({ subject }) => (reported = subject));
  const text = fc.string({
    unit: fc.constantFrom(...Array.from('a1:%3A{#/64'), '\ud800'),
    minLength: 1,
  });
  const subjects = fc.oneof(text, fc.ipV6(), fc.array(text, { minLength: 1, maxLength: 3 }));
  const property = fc.asyncProperty(subjects, async (subject) => {
    await limiter.consume(api, subject);
    expect((await limiter.peek(api, reported)).remaining).toBe(1);
    await limiter.reset(api, reported);
    expect((await limiter.peek(api, subject)).remaining).toBe(2);
  });
  await fc.assert(property, { seed: 1, numRuns: 200 });
});

test('so does that of a limit on all calls together', async () => {
  class Jobs {
    @RateLimited(api) async run() {}
  }
  const { app, limiter } = await startLimiter(server, {}, { providers: [Jobs] });
  const reported = new Promise<any>((resolve) =>
    app.get(InterlockEvents).on('limit.allowed', resolve),
  );
  await app.get(Jobs).run();
  expect((await limiter.peek(api, (await reported).subject)).remaining).toBe(1);
});

describe.each([
  ['org:7', 'org:7'],
  ['2001:db8::1', '2001%3Adb8%3A%3A1'],
])('what release 0.1.0 stored for %p under %p', (subject, spelling) => {
  /** Its format: the version, then expiresAt, blockedUntil, since, used, at, part and rate. */
  async function store(algorithm, { used = 0, blockMs = 0 }) {
    const [seconds, micros] = await server.client.time();
    const now = seconds * 1e6 + Number(micros);
    const since = used && now;
    const fields = [
      now + 3.6e9,
      blockMs && now + blockMs * 1000,
      since,
      used,
      since,
      algorithm[0] === 's' ? used : 0,
      5,
    ];
    const value = Buffer.concat([Buffer.of(1), Buffer.from(Float64Array.from(fields).buffer)]);
    const key = `interlock:limit:api:${algorithm[0]}3600000:${spelling}`;
    await server.client.set(key, value, 'PX', 3_600_000);
    return { name: 'api', limit: 5, window: '1h', algorithm };
  }

  test.each(ALGORITHMS)('stays counted under %s, until it is reset', async (algorithm) => {
    const policy = await store(algorithm, { used: 3 });
    const { limiter } = await startLimiter(server);
    expect((await limiter.peek(policy, subject)).remaining).toBe(2);
    await limiter.refund(await limiter.consume(policy, subject));
    const all = () =>
      limiter.consumeAll([
        { policy, subject },
        { policy, subject: 'other:1' },
      ]);
    expect(admitted(await Promise.all([all(), limiter.consume(policy, subject), all()]))).toBe(2);
    expect((await limiter.peek(policy, 'other:1')).remaining).toBe(4);
    await limiter.reset(policy, subject);
    expect((await limiter.consume(policy, subject)).remaining).toBe(4);
  });

  test('stays blocked', async () => {
    const policy = await store('sliding-window', { blockMs: 600_000 });
    const { retryAfterMs } = await (await startLimiter(server)).limiter.consume(policy, subject);
    expect(retryAfterMs).toBeGreaterThan(500_000);
  });
});
