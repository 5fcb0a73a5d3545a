import { onCleanup } from '../support/cleanup.js';
import { startRedis } from '../support/servers.js';
import { until } from '../support/waiting.js';
import { buildSample, ordersIn, startSample, tally, times } from './support.js';

let redis, apps;

buildSample();
beforeAll(async () => {
  redis = await startRedis();
  apps = await times(2, () => startSample(redis, { STAND_IN_PAYMENT_MS: '3000' }));
});

const eventsOf = async (sale) => (await apps[0].audit(sale)).map(({ event }) => event);

test('two instances that boot together seed the demo once', async () => {
  expect(await eventsOf('demo')).toEqual(['opened']);
  expect(await apps[1].sale('demo')).toMatchObject({ total: 100, stock: 100, perBuyer: 1 });
});

test('2,000 concurrent buyers on two processes: no item oversold, no buyer served twice', async () => {
  // Each buyer asks both instances at the same moment.
  const answers = await times(4000, (i) => apps[i % 2].buy('demo', `buyer-${i >> 1}`));
  expect(tally(answers)).toEqual({ 201: 100, 409: 100, 410: 3800 });
  const told = answers.filter(({ status }) => status === 201).map(({ body }) => body.buyer);
  const stored = (await ordersIn(redis, 'demo')).map(({ buyer }) => buyer);
  expect([stored.length, new Set(stored).size]).toEqual([100, 100]);
  expect(new Set(told)).toEqual(new Set(stored));
  expect(await apps[0].sale('demo')).toMatchObject({ stock: 0, sold: 100 });
}, 60_000);

test('a sale is created once, and restocks from both instances all count', async () => {
  const created = await times(2, (i) => apps[i].open('shared', { stock: 1 }));
  expect(tally(created)).toEqual({ 201: 1, 409: 1 });
  const restocked = await times(2, (i) =>
    apps[i].admin('POST', '/admin/sales/shared/restock', { quantity: 10 }),
  );
  expect(restocked.map(({ body }) => body.stock).sort((a, b) => a - b)).toEqual([11, 21]);
});

test('one instance a tick expires unpaid orders, and spares a payment that outlasts its lease', async () => {
  const runsAt = [];
  const monitor = await redis.client.monitor();
  onCleanup(() => monitor.disconnect());
  monitor.on('monitor', (time, [command, key]) => {
    if (command === 'ZRANGEBYSCORE' && key === 'sale:{demo}:unpaid') runsAt.push(Number(time));
  });

  await apps[0].open('brief', { stock: 2, payWithinSeconds: 1 });
  await apps[0].buy('brief', 'idle');
  const { body: order } = await apps[1].buy('brief', 'payer');
  expect(await apps[1].pay('brief', order)).toMatchObject({ body: { status: 'paid' } });
  await until(async () => runsAt.length >= 2 && (await apps[0].sale('brief')).stock === 1);

  expect((await eventsOf('brief')).slice(3).sort()).toEqual(['expired', 'paid']);
  const ticks = runsAt.map((time) => Math.floor((time + 0.1) / 2));
  expect(ticks).toEqual([...new Set(ticks)]);
});
