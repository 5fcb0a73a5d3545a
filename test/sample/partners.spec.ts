import { startRedis } from '../support/servers.js';
import { until } from '../support/waiting.js';
import { startPartners } from './partners.js';
import { buildSample, startSample } from './support.js';

let app, partners;

buildSample();
beforeAll(async () => {
  partners = await startPartners();
  app = await startSample(await startRedis(), { ...partners.env, PARTNER_TIMEOUT_MS: '1000' });
});

async function orderIn(sale) {
  await app.open(sale, { stock: 1 });
  return (await app.buy(sale, sale)).body;
}

const restock = (sale) =>
  app.send(
    'POST',
    `/admin/sales/${sale}/restock`,
    { 'x-role': 'admin', 'idempotency-key': sale },
    { quantity: 5 },
  );

describe('the payment provider', () => {
  test.each([
    ['refuse', 402, /declined/],
    ['fail', 502, /provider failed/],
    ['hang', 504, /provider did not answer/],
  ])('may %s: %i, no money is taken, and the same key can pay later', async (how, status, why) => {
    const sale = `pay-${how}`;
    const order = await orderIn(sale);
    const pay = () => app.pay(sale, order, { 'idempotency-key': 'k' });
    partners.plan[`authorize/${sale}/1`] = how;
    expect(await pay()).toMatchObject({ status, body: { message: expect.stringMatching(why) } });
    expect((await app.sale(sale)).orders).toMatchObject({ created: 1, paid: 0 });
    expect(partners.answersTo(`capture/${sale}/1`)).toEqual([]);

    partners.plan[`authorize/${sale}/1`] = 'agree';
    expect((await pay()).body.status).toBe('paid');
    expect(partners.answersTo(`capture/${sale}/1`)).toEqual(['agree']);
  });

  test('that hangs is hung up on, and a waiting cancellation goes through', async () => {
    const order = await orderIn('stuck');
    partners.plan['authorize/stuck/1'] = 'hang';
    const paying = app.pay('stuck', order);
    const { response } = await until(() => partners.callsTo('authorize/stuck/1')[0]);
    expect((await app.cancel('stuck', order)).body.status).toBe('cancelled');
    expect((await paying).status).toBe(504);
    await until(() => response.closed);
    expect(await app.sale('stuck')).toMatchObject({ stock: 1 });
  });

  test.each(['fail', 'hang'])('may %s at the capture: the order is paid', async (how) => {
    const sale = `capture-${how}`;
    const order = await orderIn(sale);
    partners.plan[`capture/${sale}/1`] = how;
    expect(await app.pay(sale, order)).toMatchObject({ status: 200, body: { status: 'paid' } });
    await until(() => app.log.includes(`capture of ${sale}/1 will be tried again`));
    expect(partners.answersTo(`authorize/${sale}/1`)).toEqual(['agree']);
  });
});

describe('the warehouse', () => {
  const FAULTS = [
    ['refuse', 409],
    ['fail', 502],
    ['hang', 504],
  ];

  test.each(FAULTS)('may %s a new sale: %i, and its id stays free', async (how, status) => {
    const sale = `open-${how}`;
    partners.plan[`set-aside/${sale}`] = how;
    expect((await app.open(sale, { stock: 1 })).status).toBe(status);
    expect((await app.sale(sale)).statusCode).toBe(404);
    partners.plan[`set-aside/${sale}`] = 'agree';
    expect((await app.open(sale, { stock: 1 })).status).toBe(201);
  });

  test.each(FAULTS)('may %s a restock: %i, and buyers go on', async (how, status) => {
    const sale = `restock-${how}`;
    await app.open(sale, { stock: 2 });
    partners.plan[`set-aside/${sale}`] = how;
    const restocking = restock(sale);
    await until(() => partners.callsTo(`set-aside/${sale}`)[1]);
    expect((await app.buy(sale, sale)).status).toBe(201);
    expect((await restocking).status).toBe(status);
    expect(await app.sale(sale)).toMatchObject({ total: 2, stock: 1 });

    // Only after a refusal is it known that nothing was set aside.
    partners.plan[`set-aside/${sale}`] = 'agree';
    expect((await restock(sale)).status).toBe(how === 'refuse' ? 200 : status);
    const next = await app.admin('POST', `/admin/sales/${sale}/restock`, { quantity: 1 });
    expect(next.body.total).toBe(how === 'refuse' ? 8 : 3);
  });

  test('is asked once for a restock that is sent twice', async () => {
    await app.open('twice', { stock: 1 });
    const answers = await Promise.all([restock('twice'), restock('twice')]);
    expect(answers.map(({ body }) => body.total)).toEqual([6, 6]);
    expect(partners.answersTo('set-aside/twice')).toHaveLength(2);
  });
});
