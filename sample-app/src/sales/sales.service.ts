import { Injectable } from '@nestjs/common';
import { Redis } from 'ioredis';
import { InjectRedis } from 'nestjs-interlock';
import { ALL_SALES, keysOf } from './sale.keys.js';
import { auditEntrySchema } from './sale.schemas.js';
import type { AuditEntry, AuditQuery, Sale } from './sale.schemas.js';
import { noSale } from './sale.scripts.js';

/** Reads sales. A single Redis command is atomic as it is, so nothing here needs a lock. */
@Injectable()
export class SalesService {
  constructor(@InjectRedis() private readonly redis: Redis) {}

  ids(): Promise<string[]> {
    return this.redis.smembers(ALL_SALES);
  }

  async exists(id: string): Promise<boolean> {
    return (await this.redis.exists(keysOf(id).sale)) === 1;
  }

  async get(id: string): Promise<Sale> {
    const fields = await this.redis.hgetall(keysOf(id).sale);
    if (fields.title === undefined) throw noSale();
    const number = (name: string) => Number(fields[name] ?? 0);
    return {
      id,
      title: fields.title,
      priceCents: number('priceCents'),
      perBuyer: number('perBuyer'),
      payWithinSeconds: number('payWithinSeconds'),
      total: number('total'),
      stock: number('stock'),
      sold: number('total') - number('stock'),
      orders: { created: number('created'), paid: number('paid'), cancelled: number('cancelled') },
    };
  }

  /** Entries of the audit trail, newest first. */
  async audit(saleId: string, { count, before }: AuditQuery): Promise<AuditEntry[]> {
    const from = before ? `(${before}` : '+';
    const entries = await this.redis.xrevrange(keysOf(saleId).audit, from, '-', 'COUNT', count);
    if (entries.length === 0 && !(await this.exists(saleId))) throw noSale();
    return entries.map(([id, list]) => {
      const pairs = list.flatMap((name, at) => (at % 2 === 0 ? [[name, list[at + 1]]] : []));
      return auditEntrySchema.parse({ id, ...Object.fromEntries(pairs) });
    });
  }
}
