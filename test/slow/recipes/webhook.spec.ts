import passport from 'passport';
import { Warehouse, WebhooksController } from '../../recipes/generated/webhooks.controller.js';
import { atOnce, tally } from '../../recipes/support.js';
import { startHttpApp } from '../../support/app.js';
import { startRedis } from '../../support/servers.js';
import { sleep } from '../../support/waiting.js';
import { signature } from './programs/signature.js';
import { startInstance } from './support.js';

passport.use(signature);

async function deliver(url, { id = 'event-1', sentAt = 0, signed = 'right' } = {}) {
  const headers = { 'content-type': 'application/json', 'x-signature': signed };
  const body = JSON.stringify({ id, orderId: 'order-1', sentAt });
  return (await fetch(`${url}/webhooks`, { method: 'POST', headers, body })).status;
}

async function start() {
  const server = await startRedis();
  const shipped = [];
  const warehouse = {
    hasShipped: async (orderId) => shipped.includes(orderId),
    // It takes long enough for deliveries to overlap.
    ship: async (orderId) => void (await sleep(100), shipped.push(orderId)),
  };
  const setup = {
    controllers: [WebhooksController],
    providers: [{ provide: Warehouse, useValue: warehouse }],
  };
  const apps = await atOnce(2, () => startHttpApp({ redis: server.url }, setup));
  return { server, warehouse, shipped, urls: apps.map(({ url }) => url) };
}

test('20 deliveries at once, with changing bodies, ship once', async () => {
  const { urls, shipped } = await start();
  const statuses = await atOnce(20, (i) => deliver(urls[i % 2], { sentAt: i }));
  expect([tally(statuses), shipped]).toEqual([{ 201: 20 }, ['order-1']]);
});

test('events with different ids ship their one order once', async () => {
  const { urls, shipped } = await start();
  const statuses = await atOnce(4, (i) => deliver(urls[i % 2], { id: `event-${i}` }));
  expect([tally(statuses), shipped]).toEqual([{ 201: 4 }, ['order-1']]);
});

test('a delivery with no body is a 400', async () => {
  const { urls } = await start();
  const request = { method: 'POST', headers: { 'x-signature': 'right' } };
  expect((await fetch(`${urls[0]}/webhooks`, request)).status).toBe(400);
});

test('a delivery with a wrong signature neither uses the id up nor gets the answer', async () => {
  const { urls, shipped } = await start();
  const statuses = [];
  for (const signed of ['wrong', 'right', 'wrong'])
    statuses.push(await deliver(urls[0], { signed }));
  expect([statuses, shipped]).toEqual([[401, 201, 401], ['order-1']]);
});

test.each(['before', 'after'])(
  'a warehouse that fails %s it has shipped ships once',
  async (when) => {
    const { urls, warehouse, shipped } = await start();
    const { ship } = warehouse;
    warehouse.ship = async (orderId) => {
      warehouse.ship = ship;
      if (when === 'after') await ship(orderId);
      throw new Error('ECONNRESET');
    };
    expect([await deliver(urls[0]), await deliver(urls[1]), shipped]).toEqual([
      500,
      201,
      ['order-1'],
    ]);
  },
);

test.each(['before', 'after'])('a process that dies %s it has shipped ships once', async (when) => {
  const { server, urls, shipped } = await start();
  const doomed = await startInstance({ REDIS_URL: server.url });
  const first = deliver((await doomed.message('listening')).url).catch(() => 'no answer');
  await doomed.message('paused');
  if (when === 'after') shipped.push('order-1');
  doomed.child.kill('SIGKILL');
  const retries = await atOnce(4, (i) => deliver(urls[i % 2]));
  expect([await first, tally(retries), shipped]).toEqual(['no answer', { 201: 4 }, ['order-1']]);
});
