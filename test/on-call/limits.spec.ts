import { Injectable } from '@nestjs/common';
import { Test } from '@nestjs/testing';
import { RateLimited } from 'nestjs-interlock';
import { InterlockTestingModule } from 'nestjs-interlock/testing';
import { startApp } from '../support/app.js';
import { onCleanup } from '../support/cleanup.js';
import { startRedis } from '../support/servers.js';
import { until } from '../support/waiting.js';
import { all, AWKWARD, instance, LOGIN, servicesOf, sorted } from './support.js';

@Injectable()
class Mailer {
  @RateLimited({ limit: 1, window: '1h', by: (to) => to })
  async send(_to: string) {}

  @RateLimited({ limit: 1, window: '1h' })
  async digest() {}
}

let server;
beforeAll(async () => void (server = await startRedis()));
beforeEach(() => server.client.flushall());

/** The app that counts, and the limiter of one that has never seen its policies. */
async function inRedis() {
  const app = await startApp({ redis: server.url }, { providers: [Mailer] });
  return { ...servicesOf(app), stranger: (await instance(server.url)).limiter };
}

async function inMemory() {
  const imports = [InterlockTestingModule.forRoot()];
  const module = await Test.createTestingModule({ imports, providers: [Mailer] }).compile();
  onCleanup(() => module.close());
  return { ...servicesOf(module), stranger: servicesOf(module).limiter };
}

describe.each([
  ['Redis', inRedis],
  ['the testing module', inMemory],
])('in %s', (_, start) => {
  test.each([
    { limit: 3, window: '1h' },
    { limit: 3, window: '1h', algorithm: 'fixed-window' },
    { limit: 1, burst: 3, window: '1h', algorithm: 'token-bucket' },
    { limit: 9, burst: 3, window: '9h', algorithm: 'token-bucket' },
    { limit: 3, window: { calendar: 'month', timeZone: 'Asia/Tokyo' } },
  ])('lists and resets those with nothing left of %j', async (options) => {
    const { limiter, stranger } = await start();
    const policy = { name: 'api', ...options } as any;
    await limiter.consume(policy, 'full', { cost: 3 });
    await limiter.consume(policy, 'nearly', { cost: 2 });
    const { retryAfterMs } = await limiter.peek(policy, 'full');
    expect(await all(stranger.limited())).toEqual([
      {
        name: 'api',
        subject: 'full',
        window: expect.any(String),
        remaining: 0,
        blocked: false,
        retryAfterMs: expect.closeTo(retryAfterMs, -4),
      },
    ]);
    expect([await stranger.reset('api', 'full'), await stranger.reset('api', 'full')]).toEqual([
      true,
      false,
    ]);
    expect((await limiter.peek(policy, 'full')).remaining).toBe(3);
    expect((await limiter.peek(policy, 'nearly')).remaining).toBe(1);
  });

  test('lists blocks and penalties, by name and by search', async () => {
    const { limiter, stranger } = await start();
    await limiter.block(LOGIN, 'ada', '1d');
    for (const _ of [1, 2])
      await limiter.consume({ ...LOGIN, name: 'login:2fa', blockFor: '1d' }, 'bob');
    const blocked = { blocked: true, retryAfterMs: expect.closeTo(86_400_000, -5) };
    expect(await all(stranger.limited({ name: 'login' }))).toMatchObject([
      { subject: 'ada', ...blocked },
    ]);
    for (const options of [
      { search: 'bo' },
      { search: 'n:2f' },
      { name: 'login:2fa', search: '2fa' },
    ]) {
      expect(await all(stranger.limited(options))).toMatchObject([{ subject: 'bob', ...blocked }]);
    }
    expect(await stranger.reset('login', 'ada')).toBe(true);
    expect((await limiter.consume(LOGIN, 'ada')).allowed).toBe(true);
  });

  test('follows the latest limit, and drops a subject that time has freed', async () => {
    const { limiter, stranger } = await start();
    await limiter.consume(LOGIN, 'upgraded');
    await limiter.consume({ ...LOGIN, limit: 5 }, 'upgraded');
    await limiter.consume(
      { name: 'fast', limit: 1, burst: 900, window: 50, algorithm: 'token-bucket' },
      'x',
      { cost: 900 },
    );
    await until(async () => (await all(stranger.limited())).length === 0);
  });

  test('tells apart the counts of one name and subject', async () => {
    const { limiter, stranger } = await start();
    const windows = {
      '2m': { window: '2m' },
      '100s': { window: '100s' },
      '2m token-bucket': { window: '2m', algorithm: 'token-bucket' },
      'month@asia/tokyo': { window: { calendar: 'month', timeZone: 'Asia/Tokyo' } },
    };
    for (const each of Object.values(windows)) await limiter.consume({ ...LOGIN, ...each }, 'ada');
    const listed = (await all(stranger.limited())).map(({ window }) => window);
    expect(sorted(listed)).toEqual(sorted(Object.keys(windows)));
  });

  test('a name resets every window of that name, and nothing else', async () => {
    const { limiter, stranger } = await start();
    for (const other of [{}, { window: '1d' }, { name: 'relogin' }, { name: 'log*' }]) {
      for (const subject of ['ada', 'nada', ['x', 'ada']])
        await limiter.consume({ ...LOGIN, ...other }, subject);
    }
    await stranger.reset('login', 'ada');
    const left = await all(stranger.limited());
    expect(left).toHaveLength(10);
    expect(left).not.toContainEqual(expect.objectContaining({ name: 'login', subject: 'ada' }));
  });

  test('a policy tells whether there was anything to reset', async () => {
    const { limiter } = await start();
    await limiter.consume({ ...LOGIN, limit: 9 }, 'ada');
    expect([await limiter.reset(LOGIN, 'ada'), await limiter.reset(LOGIN, 'ada')]).toEqual([
      true,
      false,
    ]);
    await expect(limiter.reset('', 'ada')).rejects.toThrow(/"name" must be/);
  });

  test('every listed name and subject can be passed back, those of unnamed limits too', async () => {
    const { app, limiter, stranger } = await start();
    const subjects = [...AWKWARD, ['user', '7'], '2001:db8::/64'];
    for (const subject of subjects) await limiter.consume(LOGIN, subject);
    await app.get(Mailer).send('ada');
    await app.get(Mailer).digest();
    const listed = await all(stranger.limited());
    expect(sorted(listed.map(({ name, subject }) => [name, subject]))).toEqual(
      sorted([
        ...subjects.map((each) => ['login', each]),
        ['Mailer.send', 'ada'],
        ['Mailer.digest', []],
      ]),
    );
    for (const { name, subject } of listed) expect(await stranger.reset(name, subject)).toBe(true);
    expect(await all(stranger.limited())).toEqual([]);
    await app.get(Mailer).digest();
  });
});

test('counts and blocks of release 0.1.0 are listed and reset, and junk is passed over', async () => {
  const now = Date.now() * 1000;
  const store = (key, ...fields) => {
    const value = Buffer.concat([Buffer.of(1), Buffer.from(Float64Array.from(fields).buffer)]);
    return server.client.set(`interlock:limit:login:${key}`, value, 'PX', 60_000);
  };
  for (const subject of ['ada', '%3A%3A1', 'a::b'])
    await store(`s3600000:${subject}`, now + 4e9, 0, now, 5, now, 5, 5);
  await store('s3600000:nearly', now + 4e9, 0, now, 4, now, 4, 5);
  await store('s60000:banned', now + 4e9, now + 4e9, 0, 0, 0, 0, 0);
  await store('s60000:corrupt', NaN, now + 4e9, 0, 0, 0, 0, 0);
  await store('x:junk', now + 4e9, now + 4e9, 0, 0, 0, 0, 0);
  const { limiter } = await instance(server.url);
  const listed = await all(limiter.limited());
  expect(sorted(listed.map(({ subject }) => subject))).toEqual(
    sorted(['::1', 'a::b', 'ada', 'banned']),
  );
  for (const { name, subject } of listed) expect(await limiter.reset(name, subject)).toBe(true);
  expect(await all(limiter.limited())).toEqual([]);
});
