import { startRedis } from '../support/servers.js';
import { until } from '../support/waiting.js';
import { buildSample, startSample, tally, times } from './support.js';

let redis, app;

const utf8 = (name) => Buffer.from(name).toString('latin1');

buildSample();
beforeAll(async () => {
  redis = await startRedis();
  app = await startSample(redis, { STAND_IN_PAYMENT_MS: '10' });
});

describe('buying', () => {
  test('gives 201, then 409 for a second purchase, and 410 when sold out', async () => {
    await app.open('two', { stock: 2 });
    const first = await app.buy('two', 'a');
    expect(first).toMatchObject({ status: 201, body: { buyer: 'a', amountCents: 250 } });
    const statuses = [];
    for (const buyer of ['a', 'b', 'c', 'a']) statuses.push((await app.buy('two', buyer)).status);
    expect(statuses).toEqual([409, 201, 410, 409]);
    expect(await app.sale('two')).toMatchObject({ total: 2, stock: 0, sold: 2 });
  });

  test('counts the cap over all orders of a buyer, and never sells more than is left', async () => {
    await app.open('capped', { stock: 4, perBuyer: 3 });
    const buy = async (buyer, quantity) => (await app.buy('capped', buyer, { quantity })).status;
    const statuses = [await buy('d', 2), await buy('d', 2), await buy('d', 1), await buy('e', 2)];
    expect(statuses).toEqual([201, 409, 201, 409]);
    expect(await app.sale('capped')).toMatchObject({ stock: 1 });
  });

  test('limits one buyer without limiting the next', async () => {
    const answers = await times(15, () => app.buy('demo', 'eager'));
    expect(tally(answers)).toEqual({ 201: 1, 409: 9, 429: 5 });
    const denied = answers.find(({ status }) => status === 429);
    expect(Number(denied.headers['retry-after'])).toBeGreaterThan(0);
    expect((await app.buy('demo', 'patient')).status).toBe(201);
  });

  test('limits one address, requests without a buyer included', async () => {
    const strict = await startSample(await startRedis(), { REQUESTS_PER_IP_PER_MINUTE: '5' });
    const anonymous = await times(2, () => strict.send('POST', '/sales/demo/orders'));
    expect(tally(anonymous)).toEqual({ 401: 2 });
    expect(tally(await times(6, (i) => strict.buy('demo', `n${i}`)))).toEqual({ 201: 3, 429: 3 });
  });

  test('gives a retry with the same Idempotency-Key the first order', async () => {
    await app.open('retry', { stock: 9, perBuyer: 9 });
    const answers = await times(5, () => app.buy('retry', 'f', { key: 'k' }));
    for (const answer of answers) expect(answer).toMatchObject({ status: 201, body: { id: 1 } });
    expect((await app.buy('retry', 'f', { key: 'k', quantity: 2 })).status).toBe(422);
    expect((await app.buy('retry', 'g', { key: 'k' })).body).toMatchObject({ id: 2, buyer: 'g' });
    expect(await app.sale('retry')).toMatchObject({ stock: 7 });
  });

  test('keeps odd names apart, and as they were given', async () => {
    const names = ['a:b', 'a%3Ab', '{a}', '"a/b"', '__proto__', 'Zoë 山'];
    for (const name of names) {
      const { body } = await app.buy('demo', utf8(name));
      expect(body.buyer).toBe(name);
      expect(await app.orders('demo', utf8(name))).toEqual([body]);
    }
  });

  test('takes names that differ in spaces or Unicode form for one buyer', async () => {
    const { body: order } = await app.buy('demo', utf8('Zo\u00eb Li'));
    const spellings = [
      'Zoe\u0308 Li',
      'Zo\u00eb  Li',
      'Zo\u00eb\tLi',
      '\u3000Zo\u00eb\u00a0Li\u00a0',
      'Zo\u00eb \uff2c\uff49',
      'Zoe\u200b\u0308 Li\ufeff',
    ];
    for (const name of spellings) {
      expect((await app.buy('demo', utf8(name))).status).toBe(409);
      expect(await app.orders('demo', utf8(name))).toEqual([order]);
    }
    expect((await app.buy('demo', utf8('\u3000\u200b'))).status).toBe(401);
  });
});

describe('an order', () => {
  test('goes from created to paid or cancelled, once, with an audit entry a step', async () => {
    await app.open('steps', { stock: 2 });
    const { body: kept } = await app.buy('steps', 'h');
    const { body: dropped } = await app.buy('steps', 'i');
    expect(tally(await times(2, () => app.pay('steps', kept)))).toEqual({ 200: 2 });
    expect(tally(await times(2, () => app.cancel('steps', dropped)))).toEqual({ 200: 2 });
    expect((await app.cancel('steps', kept)).status).toBe(409);
    expect((await app.pay('steps', dropped)).status).toBe(409);
    expect((await app.buy('steps', 'i')).status).toBe(201);

    const shown = await app.send('GET', '/sales/steps/orders/1', { 'x-user-id': 'h' });
    expect(shown.body).toEqual({ ...kept, status: 'paid' });
    expect((await app.sale('steps')).orders).toEqual({ created: 1, paid: 1, cancelled: 1 });
    const trail = await app.audit('steps');
    const events = ['opened', 'created', 'created', 'paid', 'cancelled', 'created'];
    expect(trail.map(({ event }) => event)).toEqual(events);
    const page = await app.admin('GET', `/admin/sales/steps/audit?before=${trail[1].id}`);
    expect(page.body).toEqual([trail[0]]);
  });

  test('is captured once, however often and with whichever key it is paid', async () => {
    await app.open('again', { stock: 1 });
    const { body: order } = await app.buy('again', 'again');
    const paid = await times(3, () => app.pay('again', order, { 'idempotency-key': 'k' }));
    expect(paid.filter(({ headers }) => headers['idempotent-replayed'])).toHaveLength(2);
    expect(tally([...paid, await app.pay('again', order)])).toEqual({ 200: 4 });
    await until(() => app.log.includes('Captured again/1'));
    expect(app.log.match(/Captured again\/1/g)).toHaveLength(1);
  });

  test("is in its buyer's list, newest first and a page at a time, which no limit per buyer hides", async () => {
    await app.open('list', { stock: 20, perBuyer: 20 });
    await app.buy('list', 'someone');
    await times(11, () => app.buy('list', 'lister'));
    const idsAt = async (query) => (await app.orders('list', 'lister', query)).map(({ id }) => id);
    expect(await idsAt('?count=3')).toEqual([11, 10, 9]);
    expect(await idsAt('?before=4')).toEqual([3, 2]);
    expect(await app.orders('list', 'nobody')).toEqual([]);
  });

  test('is hidden from other buyers', async () => {
    const { body } = await app.buy('demo', 'owner');
    const theirs = { ...body, buyer: 'other' };
    const answers = await Promise.all([
      app.send('GET', `/sales/demo/orders/${body.id}`, { 'x-user-id': 'other' }),
      app.pay('demo', theirs),
      app.cancel('demo', theirs),
    ]);
    expect(tally(answers)).toEqual({ 404: 3 });
  });

  test('leaves nothing behind when its audit entry cannot be written', async () => {
    await app.open('broken', { stock: 1 });
    await redis.client.set('sale:{broken}:audit', 'not a stream');
    expect((await app.buy('broken', 'j')).status).toBe(500);
    expect(await app.sale('broken')).toMatchObject({ stock: 1, orders: { created: 0 } });
    expect(await redis.client.exists('sale:{broken}:orders', 'sale:{broken}:buyers')).toBe(0);
  });
});

test('refuses bad requests, names the cause, and has documented the status', async () => {
  const { paths } = (await app.send('GET', '/docs-json')).body;
  const cases = [
    [app.buy('demo', 'k', { quantity: 0 }), 400, /quantity/],
    [app.buy('demo', 'k', { quantity: '1' }), 400, /quantity/],
    [app.buy('demo', 'k', { key: 'x'.repeat(256) }), 400, /Idempotency-Key/],
    [app.buy('demo', 'x'.repeat(201)), 400, /x-user-id/],
    [app.buy('a%7Db', 'k'), 400, /1 to 64/],
    [app.buy('absent', 'k'), 404, /no such sale/],
    [app.send('GET', '/sales/absent/orders', { 'x-user-id': 'k' }), 404, /no such sale/],
    [app.send('GET', '/sales/demo/orders?count=101', { 'x-user-id': 'k' }), 400, /count/],
    [app.send('GET', '/sales/a%7Db'), 400, /1 to 64/],
    [app.admin('GET', '/admin/sales/absent/audit'), 404, /no such sale/],
    [app.pay('demo', { id: 999, buyer: 'k' }), 404, /no such order/],
    [app.cancel('demo', { id: 999, buyer: 'k' }), 404, /no such order/],
    [app.pay('demo', { id: 'one', buyer: 'k' }), 400, /orderId/],
    [app.open('bad', { stock: 1, colour: 'red' }), 400, /colour/],
    [app.admin('POST', '/admin/sales/demo/restock', { quantity: -1 }), 400, /quantity/],
    [app.admin('POST', '/admin/sales/absent/restock', { quantity: 1 }), 404, /no such sale/],
    [app.send('POST', '/admin/sales/demo/restock', {}, { quantity: 1 }), 403, /x-role/],
    [app.send('POST', '/demo/rush/script'), 403, /x-role/],
    [app.admin('POST', '/demo/rush/script', { buyers: 5001 }), 400, /buyers/],
    [app.admin('POST', '/demo/rush/script', { ports: [redis.port] }), 400, /ports/],
    [app.admin('POST', '/demo/rush/..%2Fadmin'), 400, /unprotected/],
  ];
  for (const [answer, status, cause] of cases) {
    const { body, method, path } = await answer;
    expect([body.statusCode, String(body.message)]).toEqual([status, expect.stringMatching(cause)]);
    const route = Object.keys(paths).find((template) =>
      new RegExp(`^${template.replace(/{\w+}/g, '[^/]+')}(\\?|$)`).test(path),
    );
    expect(paths[route][method.toLowerCase()].responses).toHaveProperty(String(status));
  }
});

test('a rush goes to the socket of the app, whatever the Host header says', async () => {
  const headers = { 'x-role': 'admin', host: `127.0.0.1:${redis.port}` };
  const answers = await times(2, () =>
    app.send('POST', '/demo/rush/script', headers, { buyers: 20, stock: 5 }),
  );
  expect(tally(answers)).toEqual({ 200: 1, 409: 1 });
  expect(answers.find(({ status }) => status === 200).body).toMatchObject({ sold: 5, failed: 0 });
});

test('the OpenAPI document describes requests and answers', async () => {
  const { paths } = (await app.send('GET', '/docs-json')).body;
  const { requestBody, responses, parameters } = paths['/sales/{saleId}/orders'].post;
  const schemaOf = ({ content }) => content['application/json'].schema;
  expect(requestBody.required).toBeFalsy();
  expect(schemaOf(requestBody).properties.quantity).toMatchObject({ minimum: 1 });
  expect(schemaOf(responses[201]).properties.status.enum).toContain('paid');
  expect(Object.keys(responses)).toEqual('201 400 401 404 409 410 422 429 503'.split(' '));
  expect(parameters.map(({ name }) => name).sort()).toEqual(['Idempotency-Key', 'saleId']);
  const payment = paths['/sales/{saleId}/orders/{orderId}/payment'].post;
  expect(payment.parameters.map(({ name }) => name)).toEqual([
    'saleId',
    'orderId',
    'Idempotency-Key',
  ]);
});
