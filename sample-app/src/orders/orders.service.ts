import { Injectable } from '@nestjs/common';
import { Redis } from 'ioredis';
import { InjectRedis, ScriptService } from 'nestjs-interlock';
import { keysOf } from '../sales/sale.keys.js';
import { noSale } from '../sales/sale.scripts.js';
import { parseOrder } from './order.schemas.js';
import type { Order, OrderRef, OrdersQuery } from './order.schemas.js';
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
    const keys = [...orderKeys(saleId), keysOf(saleId).ordersOf(buyer)];
    const input = { keys, args: [buyer, quantity] };
    if (idempotencyKey === undefined) return this.scripts.run(placeOrder, input);
    // The buyer is part of the id, so nobody gets another's order by guessing a key.
    const id = [buyer, idempotencyKey];
    const { reply } = await this.scripts.runOnce(placeOrder, id, { ...input, keepFor: '24h' });
    return reply;
  }

  /** A buyer's orders, newest first. */
  async list(saleId: string, buyer: string, { count, before }: OrdersQuery): Promise<Order[]> {
    const { sale, orders, ordersOf } = keysOf(saleId);
    const from = before ? `(${before}` : '+inf';
    const ids = await this.redis.zrevrangebyscore(ordersOf(buyer), from, 0, 'LIMIT', 0, count);
    if (ids.length > 0) return (await this.redis.hmget(orders, ...ids)).map(parseOrder);
    if (!(await this.redis.exists(sale))) throw noSale();
    return [];
  }

  async get({ saleId, orderId }: OrderRef, buyer: string): Promise<Order> {
    const json = await this.redis.hget(keysOf(saleId).orders, String(orderId));
    const order = json === null ? undefined : parseOrder(json);
    if (order?.buyer !== buyer) throw noOrder();
    return order;
  }
}
