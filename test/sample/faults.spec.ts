import { startProxy, startRedis } from '../support/servers.js';
import { until } from '../support/waiting.js';
import { buildSample, ordersIn, startSample, tally, times } from './support.js';

let redis, survivor;

buildSample();
beforeAll(async () => {
  redis = await startRedis();
  survivor = await startSample(redis, { STAND_IN_PAYMENT_MS: '1000' });
});

test('an instance is killed in mid-sale: the stock adds up and no order is doubled', async () => {
  const proxy = await startProxy(redis);
  const victim = await startSample(proxy);
  // The cap would let a doubled order through: only the Idempotency-Key stands in its way.
  await survivor.open('crash', { stock: 500, perBuyer: 10 });

  const retried = [];
  const buy = async (i) => {
    const attempt = (app) => app.buy('crash', `b${i}`, { key: 'k', quantity: 1 + (i % 2) });
    const answer = await attempt(i % 4 < 2 ? victim : survivor).catch(() => undefined);
    if (answer?.status < 500) return answer;
    retried.push(`b${i}`);
    return attempt(survivor);
  };
  const early = await times(100, buy);
  // Replies now come late, so the victim dies with orders in Redis that no client has heard of.
  proxy.delayReplies(700);
  const middle = times(100, (i) => buy(100 + i));
  const unheard = await until(async () => {
    const ids = (await ordersIn(redis, 'crash')).map(({ buyer }) => Number(buyer.slice(1)));
    return ids.find((i) => i >= 100 && i % 4 < 2);
  });
  victim.child.kill('SIGKILL');
  const answers = [...early, ...(await middle), ...(await times(300, (i) => buy(200 + i)))];

  expect(retried).toContain(`b${unheard}`);
  expect(tally(answers)[410]).toBeGreaterThan(0);
  const orders = await ordersIn(redis, 'crash');
  const ordered = orders.reduce((sum, { quantity }) => sum + quantity, 0);
  expect((await survivor.sale('crash')).stock + ordered).toBe(500);
  expect(new Set(orders.map(({ buyer }) => buyer)).size).toBe(orders.length);
  const byId = (a, b) => a.id - b.id;
  const told = answers.filter(({ status }) => status === 201).map(({ body }) => body);
  expect(told.sort(byId)).toEqual(orders.sort(byId));
  expect(await survivor.audit('crash')).toHaveLength(1 + orders.length);
});

test('the fence refuses a payer that lost its lock and does not know', async () => {
  const { body: order } = await survivor.buy('demo', 'payer');
  const paying = survivor.pay('demo', order);
  await until(() => survivor.log.includes('Authorizing'));
  // What begin-payment.lua leaves when a later holder has run it.
  const [stored] = await ordersIn(redis, 'demo');
  const later = { ...stored, fence: String(Number(stored.fence) + 1) };
  await redis.client.hset('sale:{demo}:orders', order.id, JSON.stringify(later));

  expect(await paying).toMatchObject({
    status: 409,
    body: { message: expect.stringMatching(/later attempt/) },
  });
  expect(survivor.log).not.toContain('Captured');
  expect((await survivor.pay('demo', order)).body.status).toBe('paid');
});

test('a later instance finds the demo as it was, and a payer that freezes is taken over', async () => {
  const { body: order } = await survivor.buy('demo', 'frozen');
  const before = await survivor.sale('demo');
  const frozen = await startSample(redis);
  expect(await frozen.sale('demo')).toEqual(before);

  const first = frozen.pay('demo', order);
  await until(() => frozen.log.includes('Authorizing'));
  frozen.child.kill('SIGSTOP');
  expect((await survivor.pay('demo', order)).body.status).toBe('paid');
  frozen.child.kill('SIGCONT');

  expect((await first).body.code).toBe('LOCK_LOST');
  expect(frozen.log).not.toContain('Captured');
  const trail = (await survivor.audit('demo')).filter((entry) => entry.order === order.id);
  expect(trail.map(({ event }) => event)).toEqual(['created', 'paid']);
});
