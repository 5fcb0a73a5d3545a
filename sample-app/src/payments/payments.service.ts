import { HttpException, HttpStatus, Injectable, Logger } from '@nestjs/common';
import { Redis } from 'ioredis';
import { InjectRedis, LockService, OnceService, ScriptService } from 'nestjs-interlock';
import type { Lock } from 'nestjs-interlock';
import { callPartner } from '../call-partner.js';
import type { Order, OrderRef } from '../orders/order.schemas.js';
import { keysOf } from '../sales/sale.keys.js';
import { beginPayment, finishPayment } from './payment.scripts.js';
import { StandInPaymentProvider } from './stand-in-payment-provider.js';

const PROVIDER = 'The payment provider';

const referenceOf = ({ saleId, orderId }: OrderRef) => `${saleId}/${orderId}`;

@Injectable()
export class PaymentsService {
  private readonly logger = new Logger(PaymentsService.name);

  constructor(
    @InjectRedis() private readonly redis: Redis,
    private readonly locks: LockService,
    private readonly once: OnceService,
    private readonly scripts: ScriptService,
    private readonly provider: StandInPaymentProvider,
  ) {}

  /**
   * The provider takes longer than the lease. The watchdog renews it while this process lives, and
   * if the process dies the order is free again within 2 s. Safe to retry.
   */
  async pay(ref: OrderRef, buyer: string): Promise<Order> {
    const order = await this.locks.withLock(
      ['order', ref.saleId, ref.orderId],
      (lock) => this.authorize(lock, ref, buyer),
      { lease: '2s' },
    );
    // Last, so that no money is taken for an order that did not become paid.
    await this.capture(ref);
    return order;
  }

  /** Takes the money for a paid order, once. If that fails, CaptureJob calls this again. */
  async capture(ref: OrderRef): Promise<void> {
    const reference = referenceOf(ref);
    const { uncaptured } = keysOf(ref.saleId);
    try {
      // The record of a run lasts for a day, and a paid order can be paid again at any time.
      if (!(await this.redis.sismember(uncaptured, ref.orderId))) return;
      await this.once.run(
        ['capture', ref.saleId, ref.orderId],
        (run) =>
          callPartner(PROVIDER, run.signal, (signal) => this.provider.capture(reference, signal)),
        { onAbandoned: 'rerun', lease: '2s' },
      );
      await this.redis.srem(uncaptured, ref.orderId);
    } catch (error) {
      this.logger.warn(`The capture of ${reference} will be tried again: ${String(error)}`);
    }
  }

  private async authorize(lock: Lock, ref: OrderRef, buyer: string): Promise<Order> {
    const { sale, orders, unpaid, uncaptured, audit } = keysOf(ref.saleId);
    const order = await this.scripts.run(beginPayment, {
      keys: [orders],
      args: [ref.orderId, buyer, lock.fence],
    });
    if (order.status === 'paid') return order;

    const approved = await callPartner(PROVIDER, lock.signal, (signal) =>
      this.provider.authorize(referenceOf(ref), order.amountCents, signal),
    );
    if (!approved) throw new HttpException('The card was declined', HttpStatus.PAYMENT_REQUIRED);

    lock.assertHeld();
    // The process can still pause here and lose the lock. The fence catches that, in Redis.
    return this.scripts.run(finishPayment, {
      keys: [sale, orders, unpaid, uncaptured, audit],
      args: [ref.orderId, lock.fence],
    });
  }
}
