import { ConflictException, Injectable } from '@nestjs/common';
import { Redis } from 'ioredis';
import { currentLock, InjectRedis, Locked, ScriptService } from 'nestjs-interlock';
import { callPartner } from '../call-partner.js';
import { ALL_SALES, keysOf } from './sale.keys.js';
import type { NewSale, Sale } from './sale.schemas.js';
import { createSale, noSale, restock, saleExists } from './sale.scripts.js';
import { SalesService } from './sales.service.js';
import { StandInWarehouse } from './stand-in-warehouse.js';

/**
 * Puts items on sale. A script cannot call the warehouse, so a lock covers the whole change. Both
 * methods name the same lock. Buyers never take it, and go on buying during a restock.
 */
@Injectable()
export class StockService {
  constructor(
    @InjectRedis() private readonly redis: Redis,
    private readonly scripts: ScriptService,
    private readonly sales: SalesService,
    private readonly warehouse: StandInWarehouse,
  ) {}

  // The lease is shorter than the default wait of 10 s, so a waiter outlasts a holder that died.
  @Locked('stock', { by: (sale) => sale.id, lease: '5s' })
  async create(sale: NewSale): Promise<Sale> {
    if (await this.sales.exists(sale.id)) throw saleExists();
    await this.setAside(sale.id, sale.stock);
    // This key is in another Cluster slot. It goes first: the expiry job must find every sale.
    await this.redis.sadd(ALL_SALES, sale.id);
    const keys = keysOf(sale.id);
    await this.scripts.run(createSale, {
      keys: [keys.sale, keys.audit],
      args: [sale.title, sale.priceCents, sale.perBuyer, sale.payWithinSeconds, sale.stock],
    });
    return this.sales.get(sale.id);
  }

  @Locked('stock', { by: (saleId) => saleId, lease: '5s' })
  async restock(saleId: string, quantity: number): Promise<Sale> {
    if (!(await this.sales.exists(saleId))) throw noSale();
    await this.setAside(saleId, quantity);
    const { sale, audit } = keysOf(saleId);
    await this.scripts.run(restock, { keys: [sale, audit], args: [quantity] });
    return this.sales.get(saleId);
  }

  /** This comes before the write, so no item goes on sale that the warehouse has not promised. */
  private async setAside(saleId: string, quantity: number): Promise<void> {
    const isSetAside = await callPartner('The warehouse', currentLock()!.signal, (signal) =>
      this.warehouse.setAside(saleId, quantity, signal),
    );
    if (!isSetAside) throw new ConflictException('The warehouse has too few items');
  }
}
