import { Body, Controller, Get, HttpCode, Param, Post, Query, UseGuards } from '@nestjs/common';
import { ApiOperation, ApiResponse, ApiSecurity, ApiTags } from '@nestjs/swagger';
import { StandInAdminGuard } from '../auth/stand-in-admin.guard.js';
import {
  auditEntrySchema,
  auditQuerySchema,
  newSaleSchema,
  restockSchema,
  saleIdSchema,
  saleSchema,
} from './sale.schemas.js';
import type { AuditEntry, AuditQuery, NewSale, Restock, Sale } from './sale.schemas.js';
import { SalesService } from './sales.service.js';
import { StockService } from './stock.service.js';

@ApiTags('Admin (stand-in guard)')
@ApiSecurity('admin')
@UseGuards(StandInAdminGuard)
@Controller('admin/sales')
export class AdminController {
  constructor(
    private readonly sales: SalesService,
    private readonly stock: StockService,
  ) {}

  @Post()
  @ApiOperation({ summary: 'Open a sale' })
  @ApiResponse({ status: 201, standardSchema: saleSchema })
  @ApiResponse({ status: 409, description: 'The id is taken.' })
  create(@Body({ schema: newSaleSchema }) sale: NewSale): Promise<Sale> {
    return this.stock.create(sale);
  }

  @Post(':saleId/restock')
  @HttpCode(200)
  @ApiOperation({ summary: 'Add items to a sale' })
  @ApiResponse({ status: 200, standardSchema: saleSchema })
  @ApiResponse({ status: 409, description: "The sale's lock stayed busy." })
  restock(
    @Param('saleId', { schema: saleIdSchema }) saleId: string,
    @Body({ schema: restockSchema }) { quantity }: Restock,
  ): Promise<Sale> {
    return this.stock.restock(saleId, quantity);
  }

  @Get(':saleId/audit')
  @ApiOperation({ summary: 'Read the audit trail, newest first' })
  @ApiResponse({ status: 200, standardSchema: auditEntrySchema.array() })
  audit(
    @Param('saleId', { schema: saleIdSchema }) saleId: string,
    @Query({ schema: auditQuerySchema }) query: AuditQuery,
  ): Promise<AuditEntry[]> {
    return this.sales.audit(saleId, query);
  }
}
