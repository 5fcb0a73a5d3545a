import { startPartners } from '../sample/partners.js';
import { buildSample, startSample } from '../sample/support.js';
import { startRedis } from '../support/servers.js';
import { until } from '../support/waiting.js';

let redis, partners, app;

const start = () => startSample(redis, { ...partners.env, PARTNER_TIMEOUT_MS: '3000' });

buildSample();
beforeAll(async () => {
  [redis, partners] = await Promise.all([startRedis(), startPartners()]);
  app = await start();
});

test('an order whose provider hangs still expires', async () => {
  await app.open('brief', { stock: 1, payWithinSeconds: 1 });
  partners.plan['authorize/brief/1'] = 'hang';
  const { body: order } = await app.buy('brief', 'a');
  expect((await app.pay('brief', order)).status).toBe(504);
  await until(async () => (await app.sale('brief')).stock === 1);
  expect(await app.orders('brief', 'a')).toMatchObject([{ status: 'cancelled', expired: true }]);
});

test.each(['fail', 'hang', 'die'])(
  'a capture may %s: the money is taken later, once',
  async (how) => {
    const path = `capture/${how}/1`;
    const payer = how === 'die' ? await start() : app;
    await app.open(how, { stock: 1 });
    partners.plan[path] = how === 'fail' ? 'fail' : 'hang';
    const paying = payer.pay(how, (await app.buy(how, how)).body).catch(() => {});
    await until(() => partners.callsTo(path)[0]);
    if (how === 'die') payer.child.kill('SIGKILL');
    await paying;
    partners.plan[path] = 'agree';

    await until(async () => !(await redis.client.exists(`sale:{${how}}:uncaptured`)), 30_000);
    expect(partners.answersTo(path).filter((answer) => answer === 'agree')).toHaveLength(1);
    expect(await app.orders(how, how)).toMatchObject([{ status: 'paid' }]);
  },
);
