import { Controller, Get, Header } from '@nestjs/common';
import { ApiExcludeController } from '@nestjs/swagger';
import { LockService } from 'nestjs-interlock';
import { SalesService } from '../../sales/sales.service.js';
import { DEMO_SALE } from '../demo-sale.js';
import { RUSH_STOCK_LOCK } from '../rush/protected.controller.js';
import { RUSH_LOCK } from '../rush/rush.controller.js';
import { Denials } from './denials.js';

/** DEMO ONLY: it shows buyers' names to anyone. */
@ApiExcludeController()
@Controller('demo')
export class DashboardController {
  constructor(
    private readonly sales: SalesService,
    private readonly locks: LockService,
    private readonly denials: Denials,
  ) {}

  @Get('state')
  @Header('Cache-Control', 'no-store')
  async state() {
    const [sale, audit, denials, restock, rush, rushing] = await Promise.all([
      this.sales.get(DEMO_SALE.id),
      this.sales.audit(DEMO_SALE.id, { count: 6 }),
      this.denials.counts(),
      this.locks.inspect(['stock', DEMO_SALE.id]),
      this.locks.inspect(RUSH_STOCK_LOCK),
      this.locks.inspect(RUSH_LOCK),
    ]);
    return { sale, audit, denials, locks: { restock, rush }, isRushing: rushing.held };
  }
}
