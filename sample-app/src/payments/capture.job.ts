import { Injectable } from '@nestjs/common';
import { Cron } from '@nestjs/schedule';
import { Redis } from 'ioredis';
import { InjectRedis, OncePerTick } from 'nestjs-interlock';
import { keysOf } from '../sales/sale.keys.js';
import { SalesService } from '../sales/sales.service.js';
import { PaymentsService } from './payments.service.js';

const ORDERS_PER_SALE_AND_RUN = 100;

/** Takes the money for paid orders whose capture failed, or whose process died before it. */
@Injectable()
export class CaptureJob {
  constructor(
    @InjectRedis() private readonly redis: Redis,
    private readonly sales: SalesService,
    private readonly payments: PaymentsService,
  ) {}

  @Cron('*/5 * * * * *')
  @OncePerTick({ name: 'captures', lease: '5s', keepFor: '10m' })
  async run(): Promise<void> {
    for (const saleId of await this.sales.ids()) {
      // At random, so that captures which keep failing do not hold up the rest.
      const ids = await this.redis.srandmember(keysOf(saleId).uncaptured, ORDERS_PER_SALE_AND_RUN);
      await Promise.all(ids.map((id) => this.payments.capture({ saleId, orderId: Number(id) })));
    }
  }
}
