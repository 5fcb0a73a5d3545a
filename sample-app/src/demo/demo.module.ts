import { Module } from '@nestjs/common';
import { SalesModule } from '../sales/sales.module.js';
import { DashboardModule } from './dashboard/dashboard.module.js';
import { DemoSale } from './demo-sale.js';
import { RushModule } from './rush/rush.module.js';

/** DEMO ONLY: the seeded sale, the page and the rush. Nothing outside this folder needs it. */
@Module({ imports: [SalesModule, DashboardModule, RushModule], providers: [DemoSale] })
export class DemoModule {}
