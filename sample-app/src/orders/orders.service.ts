import { Injectable } from '@nestjs/common';
import { Redis } from 'ioredis';
import { InjectRedis, ScriptService } from 'nestjs-interlock';
import { keysOf } from '../sales/sale.keys.js';
import { parseOrder } from './order.schemas.js';
import type { Order, OrderRef } from './order.schemas.js';
import { noOrder, orderKeys, placeOrder } from './order.scripts.js';

export interface Purchase {
  saleId: string;
  buyer: string;
  quantity: number;
  idempotencyKey?: string;
}

@Injectable()
export class OrdersService {
  constructor(
    @InjectRedis() private readonly redis: Redis,
    private readonly scripts: ScriptService,
  ) {}

  /** One script checks the cap and the stock and writes the order, so a purchase needs no lock. */
  async place({ saleId, buyer, quantity, idempotencyKey }: Purchase): Promise<Order> {
    const input = { keys: orderKeys(saleId), args: [buyer, quantity] };
    if (idempotencyKey === undefined) return this.scripts.run(placeOrder, input);
    // The buyer is part of the id, so nobody gets another's order by guessing a key.
    const id = [buyer, idempotencyKey];
    const { reply } = await this.scripts.runOnce(placeOrder, id, { ...input, keepFor: '24h' });
    return reply;
  }

  async get({ saleId, orderId }: OrderRef, buyer: string): Promise<Order> {
    const json = await this.redis.hget(keysOf(saleId).orders, String(orderId));
    const order = json === null ? undefined : parseOrder(json);
    if (order?.buyer !== buyer) throw noOrder();
    return order;
  }
}
