import { StandardSchemaValidationPipe } from '@nestjs/common';
import type { INestApplication } from '@nestjs/common';
import { Test } from '@nestjs/testing';
import { InterlockTester, InterlockTestingModule } from 'nestjs-interlock/testing';
import { cancelOrder, placeOrder } from './order.scripts.js';
import { OrdersModule } from './orders.module.js';

const order = { id: 7, buyer: 'b', quantity: 1, amountCents: 900, status: 'created', payByMs: 1 };

let app: INestApplication;
let tester: InterlockTester;

// Limits per IP and per buyer act on requests, so these tests go through HTTP.
async function post(path: string, headers: Record<string, string> = {}): Promise<Response> {
  const url = `${await app.getUrl()}/sales/tea/orders${path}`;
  return fetch(url, { method: 'POST', headers: { 'x-user-id': 'b', ...headers } });
}

beforeEach(async () => {
  const module = await Test.createTestingModule({
    imports: [InterlockTestingModule.forRoot(), OrdersModule],
  }).compile();
  tester = module.get(InterlockTester);
  app = module.createNestApplication({ logger: false });
  app.useGlobalPipes(new StandardSchemaValidationPipe({ validateCustomDecorators: true }));
  await app.listen(0, '127.0.0.1');
});

afterEach(() => app.close());

test('a sold-out sale answers 410', async () => {
  tester.scripts.stub(placeOrder, { err: 'SOLD_OUT' });
  expect((await post('')).status).toBe(410);
});

test('a retry with the same Idempotency-Key gets the first order', async () => {
  tester.scripts.stub(placeOrder, JSON.stringify(order));
  await post('', { 'idempotency-key': 'k' });
  tester.scripts.stub(placeOrder, { err: 'OVER_CAP' });
  const retry = await post('', { 'idempotency-key': 'k' });
  expect(await retry.json()).toEqual(order);
});

test('a buyer who is over the limit never reaches the stock', async () => {
  tester.limits.deny('buyer', { retryAfter: '30s' });
  const response = await post('');
  expect([response.status, response.headers.get('retry-after')]).toEqual([429, '30']);
  expect(tester.scripts.calls).toEqual([]);
});

test('an order is not cancelled while a payment holds its lock', async () => {
  tester.scripts.stub(cancelOrder, JSON.stringify({ ...order, status: 'cancelled' }));
  tester.locks.makeBusy(['order', 'tea', 7]);
  expect((await post('/7/cancellation')).status).toBe(409);
  expect(tester.scripts.calls).toEqual([]);

  tester.locks.free(['order', 'tea', 7]);
  expect((await post('/7/cancellation')).status).toBe(200);
});
