import { RateLimitService } from 'nestjs-interlock';
import { gate, until } from '../support/waiting.js';
import { ChatService, Model } from './generated/chat.service.js';
import { Catalog, ProductsService } from './generated/products.service.js';
import { SeatsService } from './generated/seats.service.js';
import { WalletsService } from './generated/wallets.service.js';
import { atOnce, statusOf, tally, twoInstances } from './support.js';

describe('a transfer inside Redis', () => {
  async function start() {
    const t = await twoInstances(WalletsService);
    await t.redis.mset('{wallets}:ann', 100, '{wallets}:bob', 0);
    const balances = async () => (await t.redis.mget('{wallets}:ann', '{wallets}:bob')).map(Number);
    return { ...t, balances };
  }

  test('never overdraws, and moves once for an id that is sent twice or loses its reply', async () => {
    const { services, proxy, balances } = await start();
    void proxy.dropNextReply(/\{wallets\}/);
    const send = (i) => services[i % 2].transfer('ann', 'bob', 7, `request-${i >> 1}`);
    expect(tally(await atOnce(40, (i) => statusOf(send(i))))).toEqual({ ok: 28, 409: 12 });
    expect([await balances(), proxy.dropped]).toEqual([[2, 98], 1]);
  });

  test('moves nothing for a bad amount, an unknown wallet, or to the same wallet', async () => {
    const { services, balances } = await start();
    const send = (from, to, cents) => statusOf(services[0].transfer(from, to, cents, 'id'));
    for (const cents of [-5, 0, 1.5]) expect(await send('bob', 'ann', cents)).toBe(400);
    expect(await send('ann', 'eve', 5)).toBe(404);
    expect(await send('eve', 'ann', 5)).toBe(409);
    expect(await send('ann', 'ann', 5)).toBe('ok');
    expect(await balances()).toEqual([100, 0]);
  });
});

describe('seat holds', () => {
  const keyOf = (seat) => `show:{opera}:seat:${seat}`;

  test('each of 60 buyers of overlapping seats gets all of them or none, through a lost reply', async () => {
    const { services, redis, proxy } = await twoInstances(SeatsService);
    const seatsOf = (i) => [0, 1, 2].map((next) => `A${(i * 7 + next) % 20}`);
    void proxy.dropNextReply(/opera/);
    const statuses = await atOnce(60, (i) =>
      statusOf(services[i % 2].hold('opera', seatsOf(i), `${i}`)),
    );

    const promised = statuses.flatMap((status, i) =>
      status === 'ok' ? seatsOf(i).map((seat) => `${keyOf(seat)} held:${i}`) : [],
    );
    const keys = await redis.keys('show:*');
    const stored = (await redis.mget(keys)).map((owner, at) => `${keys[at]} ${owner}`);
    expect(stored.sort()).toEqual(promised.sort());
    expect([Object.keys(tally(statuses)), proxy.dropped]).toEqual([['409', 'ok'], 1]);
  });

  test('a hold ends by itself, and then sells nothing and harms no later one', async () => {
    const { services, redis } = await twoInstances(SeatsService);
    const [seats] = services;
    await seats.hold('opera', ['A1', 'A2'], 'ann');
    expect(await redis.ttl(keyOf('A2'))).toBeGreaterThan(500);
    await redis.expire(keyOf('A1'), 100);
    await seats.hold('opera', ['A1', 'A2'], 'ann');
    await redis.pexpire(keyOf('A2'), 1);
    await until(async () => !(await redis.exists(keyOf('A2'))));
    expect(await statusOf(seats.sell('opera', ['A1', 'A2'], 'ann', 'pay-1'))).toBe(410);
    await seats.hold('opera', ['A2'], 'bob');
    expect(await statusOf(seats.sell('opera', ['A1', 'A2'], 'ann', 'pay-1'))).toBe(410);

    expect(await redis.mget(keyOf('A1'), keyOf('A2'))).toEqual(['held:ann', 'held:bob']);
    const ttl = await redis.ttl(keyOf('A1'));
    expect(ttl > 0 && ttl <= 100).toBe(true);
  });

  test('a sale is for good, and can be repeated', async () => {
    const { services, redis } = await twoInstances(SeatsService);
    await services[0].hold('opera', ['A1'], 'ann');
    await atOnce(2, (i) => services[i].sell('opera', ['A1'], 'ann', 'pay-1'));
    expect(await statusOf(services[1].hold('opera', ['A1'], 'bob'))).toBe(409);
    expect(await statusOf(services[1].sell('opera', [], 'bob', 'pay-2'))).toBe(400);
    expect(await redis.get(keyOf('A1'))).toBe('sold:pay-1');
    expect(await redis.ttl(keyOf('A1'))).toBe(-1);
  });

  test('of two payments by one buyer, only one gets the seats', async () => {
    const { services } = await twoInstances(SeatsService);
    await services[0].hold('opera', ['A1', 'A2'], 'ann');
    const sell = (i) => statusOf(services[i].sell('opera', ['A1', 'A2'], 'ann', `pay-${i}`));
    expect(tally(await atOnce(2, sell))).toEqual({ ok: 1, 410: 1 });
  });
});

describe('a cache stampede', () => {
  async function start(load) {
    const queries = [];
    const useValue = { load: (id) => (queries.push(id), load(id)) };
    return { queries, ...(await twoInstances(ProductsService, [{ provide: Catalog, useValue }])) };
  }

  test('500 misses make one query, and so do 500 more after the entry has gone', async () => {
    const { services, redis, queries } = await start(async (id) => ({ id, cents: queries.length }));
    for (const cents of [1, 2]) {
      const products = await atOnce(500, (i) => services[i % 2].get('tea'));
      expect(products).toEqual(Array(500).fill({ id: 'tea', cents }));
      expect(await redis.del('cache:product:tea')).toBe(1);
    }
    expect(queries).toHaveLength(2);
  });

  test.each([null, undefined])('an error is not cached, and a result of %s is', async (nothing) => {
    const { services, queries } = await start(async () => {
      if (queries.length === 1) throw new Error('The database is down');
      return nothing;
    });
    await expect(services[0].get('tea')).rejects.toThrow('The database is down');
    expect([await services[1].get('tea'), await services[0].get('tea')]).toEqual([null, null]);
    expect(queries).toHaveLength(2);
  });
});

describe('a token budget', () => {
  const budget = { name: 'tokens', limit: 100_000, window: { calendar: 'month' } } as const;
  const prompt = 'x'.repeat(9000);

  async function start(complete) {
    const t = await twoInstances(ChatService, [{ provide: Model, useValue: { complete } }]);
    const left = async () => (await t.apps[0].get(RateLimitService).peek(budget, 'acme')).remaining;
    return { ...t, left };
  }

  test('parallel calls are admitted on their estimates, and then pay the true cost', async () => {
    const answer = gate();
    const { services, left } = await start(async () => (await answer, { text: '', tokens: 2500 }));
    let denied = 0;
    const statuses = atOnce(50, (i) =>
      statusOf(services[i % 2].reply('acme', prompt)).finally(() => denied++),
    );
    await until(() => denied === 40);
    answer.open();
    expect([tally(await statuses), await left()]).toEqual([{ ok: 10, 429: 40 }, 75_000]);
  });

  test('a failed call keeps its estimate, and a debt denies its tenant alone', async () => {
    const { services, left } = await start(async (text) => {
      if (text === prompt) throw new Error('The model timed out');
      return { text, tokens: 95_000 };
    });
    await expect(services[0].reply('acme', prompt)).rejects.toThrow('timed out');
    expect(await left()).toBe(90_000);
    await services[0].reply('acme', 'hi');
    expect(await statusOf(services[1].reply('acme', 'hi'))).toBe(429);
    expect(await services[1].reply('other', 'hi')).toBe('hi');
  });
});
