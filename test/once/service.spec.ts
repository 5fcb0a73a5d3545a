import { Readable } from 'node:stream';
import { NotFoundException } from '@nestjs/common';
import { ConfigurationError, IdempotencyError, InvalidKeyError } from 'nestjs-interlock';
import { callsOf } from '../support/servers.js';
import { failureOf, sleep, until } from '../support/waiting.js';
import { begin, never, onceOn, twoApps, waitsAt } from './support.js';

const context = twoApps();

test('runs once, and replays the result in every app', async () => {
  const { once, other, redis } = context;
  const first = await once.run(['hook', 1], ({ attempt, signal }) => [attempt, signal.aborted]);
  expect(first).toEqual({ value: [1, false], replayed: false });
  expect(await other.run('hook:1', never)).toEqual({ value: [1, false], replayed: true });
  expect(await redis.pttl('interlock:run:hook:1')).toBeGreaterThan(86_000_000);
  expect(await redis.exists('interlock:expiries:runs')).toBe(0);
  expect([...once.events, ...other.events]).toMatchObject([
    { type: 'ran', name: 'hook', key: 'hook:1', attempt: 1 },
    { type: 'replayed', name: 'hook', key: 'hook:1' },
  ]);
});

test('a record of a small result takes under 300 bytes', async () => {
  const id = '0b8f3c1e-7a52-4c39-9d55-2f6d1c0e8a41';
  await context.once.run(['charge', id], () => ({ id, amount: 1999 }), { fingerprint: { id } });
  expect(await context.redis.memory('USAGE', `interlock:run:charge:${id}`)).toBeLessThan(300);
});

test('many keys, each called many times at once from two apps, each run once', async () => {
  const runs = Array(300).fill(0);
  const calls = runs.flatMap((_, id) =>
    [context.once, context.other, context.once, context.other].map(async (app) => {
      const { value, replayed } = await app.run(['k', id], async () => (runs[id]++, id));
      expect(value).toBe(id);
      return replayed;
    }),
  );
  expect((await Promise.all(calls)).filter((replayed) => !replayed)).toHaveLength(300);
  expect(new Set(runs)).toEqual(new Set([1]));
});

test.each([
  [undefined, undefined],
  [null, null],
  ['', ''],
  ['\ud800 "\0\n é', '\ud800 "\0\n é'],
  [
    { at: new Date(0), gone: undefined, list: [undefined, NaN] },
    { at: '1970-01-01T00:00:00.000Z', list: [null, null] },
  ],
])('the first caller and a repeat get the same for %p', async (given, value) => {
  expect((await context.once.run('k', () => given)).value).toEqual(value);
  expect((await context.other.run('k', never)).value).toEqual(value);
});

describe('a duplicate', () => {
  test('is woken by a message, and sends nothing meanwhile', async () => {
    const { once, other, redis } = context;
    const first = await begin(once, 'k');
    const waiting = Array.from({ length: 50 }, () => other.run('k', never, { wait: Infinity }));
    await waitsAt(redis, 'k', other);
    await until(async () => (await redis.pubsub('CHANNELS')).length === 2);
    await other.run('round-trip', () => {});
    const before = await callsOf(redis, 'evalsha', 'eval');
    // The time in which a poller would have asked again.
    await sleep(600);
    expect((await callsOf(redis, 'evalsha', 'eval')) - before).toBeLessThanOrEqual(1);
    await first.finish(7);
    expect(await Promise.all(waiting)).toEqual(Array(50).fill({ value: 7, replayed: true }));
  });

  test.each([0, 50])('gives up after a wait of %d ms, in either app', async (wait) => {
    const first = await begin(context.once, 'k');
    for (const app of [context.once, context.other]) {
      const error = await failureOf(app.run('k', never, { wait }));
      expect(error).toBeInstanceOf(IdempotencyError);
      expect(error).toMatchObject({ code: 'IN_PROGRESS', status: 409, retryAfterMs: 1000 });
    }
    await first.finish(1);
    const replays = [1, 2, 3].map(() => context.other.run('k', never, { wait: 0 }));
    expect(await Promise.all(replays)).toEqual(Array(3).fill({ value: 1, replayed: true }));
  });

  test('with another fingerprint is refused, whatever the order of members', async () => {
    const { once, other } = context;
    const first = await begin(once, 'k', { fingerprint: { a: 1, b: { c: 2n, d: [1, 2] } } });
    const refused = async () => {
      for (const fingerprint of [{ a: '1', b: { c: 2n, d: [1, 2] } }, undefined]) {
        for (const app of [once, other]) {
          const error = await failureOf(app.run('k', never, { fingerprint }));
          expect(error).toMatchObject({ code: 'ID_REUSED', status: 422 });
        }
      }
    };
    await refused();
    await first.finish(1);
    await refused();
    const fingerprint = { b: { d: [1, 2], c: 2n }, a: 1 };
    expect((await other.run('k', never, { fingerprint })).value).toBe(1);
  });

  test('is refused at once past lock.maxWaiters', async () => {
    const small = await onceOn(context.server, { lock: { maxWaiters: 2 } });
    const first = await begin(small, 'k');
    const waiting = [small.run('k', never), small.run('k', never)];
    expect((await failureOf(small.run('k', never))).detail).toContain('maxWaiters');
    await first.finish(1);
    expect(await Promise.all(waiting)).toHaveLength(2);
  });
});

test('keepFor: 0 shares the result with those who wait, and with nobody later', async () => {
  const { once, other, redis } = context;
  const first = await begin(once, 'k', { keepFor: 0 });
  const waiting = [once, other].map((app) => app.run('k', never, { keepFor: 0 }));
  await waitsAt(redis, 'k', other);
  await first.finish('shared');
  expect(
    await other.run('k', () => 'new', { keepFor: 0 }).then(() => Promise.all(waiting)),
  ).toEqual(Array(2).fill({ value: 'shared', replayed: true }));
  expect(await once.run('k', () => 'new', { keepFor: 0 })).toEqual({
    value: 'new',
    replayed: false,
  });
  expect(await redis.exists('interlock:run:k')).toBe(0);
});

test('a result is forgotten after keepFor', async () => {
  await context.once.run('k', () => 1, { keepFor: 30 });
  await until(async () => (await context.once.run('k', () => 2)).value === 2);
});

describe('work that throws', () => {
  test('fails those who wait, and leaves no record', async () => {
    const { once, other, redis } = context;
    const first = await begin(once, 'k');
    const waiting = [once, other].map((app) => failureOf(app.run('k', never)));
    await waitsAt(redis, 'k', other);
    const error = Object.assign(new NotFoundException('No card'), { token: 'secret' });
    expect(await failureOf(first.finish(error))).toBe(error);
    const [near, far] = await Promise.all(waiting);
    expect(near).toBe(error);
    expect(far).toBeInstanceOf(NotFoundException);
    expect([far.message, far.getResponse(), far.token]).toEqual([
      'No card',
      error.getResponse(),
      undefined,
    ]);
    expect(await other.run('k', () => 2)).toEqual({ value: 2, replayed: false });
  });

  test('is recorded if retryOn says no, or itself throws', async () => {
    for (const [key, retryOn] of Object.entries({ a: () => false, b: never })) {
      const declined = () => Promise.reject(Object.assign(new Error('No'), { code: 'DECLINED' }));
      await failureOf(context.once.run(key, declined, { retryOn }));
      const error = await failureOf(context.other.run(key, never));
      expect(error).toMatchObject({ message: 'No', code: 'DECLINED' });
    }
  });
});

const circular: any = {};
circular.self = circular;

test.each([
  ['over 1 MiB', () => 'é'.repeat(600_000)],
  ['stream', () => Readable.from(['a'])],
  ['not JSON', () => ({ cents: 1n })],
  ['not JSON', () => circular],
  ['Map', () => ({ byId: new Map([[1, 2]]) })],
  ['binary', () => Buffer.from('a')],
])(
  'a result that cannot be kept (%s) reaches its caller, and is not made again',
  async (why, make) => {
    const given = make();
    expect((await context.once.run('k', () => given)).value).toBe(given);
    const error = await failureOf(context.other.run('k', never));
    expect(error).toMatchObject({ code: 'RESULT_NOT_KEPT', status: 410 });
    expect(error.detail).toContain(why);
  },
);

test('a result of just under 1 MiB is kept', async () => {
  const large = 'x'.repeat(1024 * 1024 - 2);
  await context.once.run('k', () => large);
  expect((await context.other.run('k', never)).value === large).toBe(true);
});

describe('forget', () => {
  test('lets the key run again', async () => {
    const { once, other } = context;
    await once.run('k', () => 1);
    expect(await other.forget('k', { ifAbandoned: true })).toBe(false);
    expect([await other.forget('k'), await other.forget('k')]).toEqual([true, false]);
    expect((await once.run('k', () => 2)).value).toBe(2);
  });

  test.each(['once', 'other'])(
    'from %s tells a living run, whose result is not kept',
    async (by) => {
      const { once, redis } = context;
      const first = await begin(once, 'k');
      await until(async () => (await redis.pubsub('CHANNELS')).length > 0);
      expect(await context[by].forget('k', { ifAbandoned: true })).toBe(false);
      expect(await context[by].forget('k')).toBe(true);
      await until(() => first.run.signal.aborted);
      expect(await once.run('k', () => 'second')).toEqual({ value: 'second', replayed: false });
      expect((await first.finish('first')).value).toBe('first');
      expect((await once.run('k', never)).value).toBe('second');
    },
  );
});

test('bad input is refused, and uses up no key', async () => {
  const { once } = context;
  for (const options of [
    { keepFor: 'long' },
    { onAbandoned: 'x' },
    { ttl: 1 },
    { lease: 1 },
    null,
  ]) {
    expect(await failureOf(once.run('k', never, options))).toBeInstanceOf(ConfigurationError);
  }
  expect(await failureOf(once.run('k'))).toBeInstanceOf(ConfigurationError);
  expect(await failureOf(once.run(['k', undefined], never))).toBeInstanceOf(InvalidKeyError);
  const error = await failureOf(once.run('k', never, { fingerprint: circular }));
  expect(error).toBeInstanceOf(InvalidKeyError);
  expect((await once.run('k', () => 1)).replayed).toBe(false);
});

test('a record of another format fails its own call only', async () => {
  await context.redis.set('interlock:run:bad', '\x02later');
  const [bad, good] = [context.once.run('bad', never), context.once.run('good', () => 1)];
  expect((await failureOf(bad)).detail).toContain('not a record in format 1');
  expect((await good).value).toBe(1);
});

test('calls on one key in one batch see what those before them did', async () => {
  const { once } = context;
  await once.run('k', () => 'old');
  const [forgotten, first, other] = await Promise.all([
    once.forget('k'),
    once.run('k', () => 'new', { fingerprint: 1 }),
    failureOf(once.run('k', never, { fingerprint: 2 })),
  ]);
  expect([forgotten, first.value, other.code]).toEqual([true, 'new', 'ID_REUSED']);
});

test('fingerprints that differ only in a lone surrogate are two', async () => {
  await context.once.run('k', () => 1, { fingerprint: '\ud800' });
  const error = await failureOf(context.once.run('k', never, { fingerprint: '\ud801' }));
  expect(error.code).toBe('ID_REUSED');
});

test('a fingerprint of any size ignores the order of its members', async () => {
  for (const size of [3, 16, 17]) {
    const members = Array.from({ length: size }, (_, i) => [`m${(i * 7) % size}`, i]);
    await context.once.run(size, () => size, { fingerprint: Object.fromEntries(members) });
    const fingerprint = Object.fromEntries(members.toReversed());
    expect((await context.once.run(size, never, { fingerprint })).value).toBe(size);
  }
});

test('a record of format 1 is replayed', async () => {
  const ends = Buffer.alloc(8);
  ends.writeDoubleLE(Date.now() + 60_000);
  const rest = Buffer.from('mdE_ZRo2gCagJnpFBmJ3Tg\0j{"id":7}');
  await context.redis.set('interlock:run:k', Buffer.concat([Buffer.from([1, 1]), ends, rest]));
  const { value } = await context.once.run('k', never, { fingerprint: { b: [1, 'x'], a: null } });
  expect(value).toEqual({ id: 7 });
});
