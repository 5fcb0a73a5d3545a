import { jest } from '@jest/globals';
import { ConflictException } from '@nestjs/common';
import { Test } from '@nestjs/testing';
import type { Redis } from 'ioredis';
import { LockLostError, OnceService, REDIS_CLIENT } from 'nestjs-interlock';
import { InterlockTester, InterlockTestingModule } from 'nestjs-interlock/testing';
import { beginPayment, finishPayment } from './payment.scripts.js';
import { PaymentsService } from './payments.service.js';
import { StandInPaymentProvider } from './stand-in-payment-provider.js';

const ref = { saleId: 'tea', orderId: 7 };
const stored = (status: string) =>
  JSON.stringify({ id: 7, buyer: 'b', quantity: 1, amountCents: 900, status, payByMs: 1 });

const provider = {
  authorize: jest.fn<StandInPaymentProvider['authorize']>(),
  capture: jest.fn<StandInPaymentProvider['capture']>(),
};
let payments: PaymentsService;
let once: OnceService;
let tester: InterlockTester;

beforeEach(async () => {
  provider.authorize.mockReset().mockResolvedValue(true);
  provider.capture.mockReset().mockResolvedValue();
  const module = await Test.createTestingModule({
    imports: [InterlockTestingModule.forRoot()],
    providers: [PaymentsService, { provide: StandInPaymentProvider, useValue: provider }],
  }).compile();
  payments = module.get(PaymentsService);
  tester = module.get(InterlockTester);
  once = module.get(OnceService);
  const redis = module.get<Redis>(REDIS_CLIENT);
  const uncaptured = jest.spyOn(redis, 'sismember').mockResolvedValue(1);
  jest.spyOn(redis, 'srem').mockImplementation(async () => {
    uncaptured.mockResolvedValue(0);
    return 1;
  });
  tester.scripts.stub(beginPayment, stored('created'));
  tester.scripts.stub(finishPayment, stored('paid'));
});

test("pays under the order's lock, and gives both scripts its fence", async () => {
  await expect(payments.pay(ref, 'b')).resolves.toMatchObject({ status: 'paid' });
  expect(tester.locks.calls).toEqual([{ key: 'order:tea:7', outcome: 'granted' }]);
  expect(tester.scripts.calls.map(({ args }) => args.at(-1))).toEqual([1, 1]);
  expect(provider.capture).toHaveBeenCalledWith('tea/7', expect.any(AbortSignal));
});

test('takes no money if the lock is lost while the provider works', async () => {
  provider.authorize.mockImplementation(async () => {
    tester.locks.lose('order');
    return true;
  });
  await expect(payments.pay(ref, 'b')).rejects.toThrow(LockLostError);
  expect(tester.scripts.calls.map(({ name }) => name)).toEqual(['begin-payment']);
  expect(provider.capture).not.toHaveBeenCalled();
});

test('takes no money if Redis refuses the fence', async () => {
  tester.scripts.stub(finishPayment, { err: 'STALE_FENCE' });
  await expect(payments.pay(ref, 'b')).rejects.toThrow(ConflictException);
  expect(provider.capture).not.toHaveBeenCalled();
});

test('does not capture again once the record of the capture has gone', async () => {
  await payments.pay(ref, 'b');
  await once.forget(['capture', 'tea', 7]);
  tester.scripts.stub(beginPayment, stored('paid'));
  await payments.pay(ref, 'b');
  expect(provider.capture).toHaveBeenCalledTimes(1);
});

test('retries for a paid order capture once, and do not authorize again', async () => {
  tester.scripts.stub(beginPayment, stored('paid'));
  tester.once.abandon(['capture', 'tea', 7]);
  await payments.pay(ref, 'b');
  await payments.pay(ref, 'b');
  expect(provider.capture).toHaveBeenCalledTimes(1);
  expect(provider.authorize).not.toHaveBeenCalled();
  expect(provider.capture).toHaveBeenCalledWith('tea/7', expect.any(AbortSignal));
});
