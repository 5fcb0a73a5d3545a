import { Module } from '@nestjs/common';
import { AdminController } from './admin.controller.js';
import { SalesController } from './sales.controller.js';
import { SalesService } from './sales.service.js';
import { StandInWarehouse } from './stand-in-warehouse.js';
import { StockService } from './stock.service.js';

@Module({
  controllers: [SalesController, AdminController],
  providers: [SalesService, StockService, StandInWarehouse],
  exports: [SalesService, StockService],
})
export class SalesModule {}
