import { ConflictException, Injectable } from '@nestjs/common';
import type { OnApplicationBootstrap } from '@nestjs/common';
import type { NewSale } from '../sales/sale.schemas.js';
import { StockService } from '../sales/stock.service.js';

export const DEMO_SALE: NewSale = {
  id: 'demo',
  title: 'Walnut mechanical keyboard',
  priceCents: 4900,
  stock: 100,
  perBuyer: 1,
  payWithinSeconds: 900,
};

/** Opens the sale `demo`, unless an earlier run or another instance has. */
@Injectable()
export class DemoSale implements OnApplicationBootstrap {
  constructor(private readonly stock: StockService) {}

  async onApplicationBootstrap(): Promise<void> {
    try {
      await this.stock.create(DEMO_SALE);
    } catch (error) {
      if (!(error instanceof ConflictException)) throw error;
    }
  }
}
