import {
  Body,
  ConflictException,
  Controller,
  Get,
  HttpCode,
  Param,
  Post,
  Query,
} from '@nestjs/common';
import { ApiOperation, ApiResponse, ApiTags } from '@nestjs/swagger';
import { Idempotent, LockTimeoutError } from 'nestjs-interlock';
import { AdminRoutes } from '../auth/admin-routes.decorator.js';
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
@AdminRoutes()
@Controller('admin/sales')
export class AdminController {
  constructor(
    private readonly sales: SalesService,
    private readonly stock: StockService,
  ) {}

  @Post()
  @ApiOperation({ summary: 'Open a sale' })
  @ApiResponse({ status: 201, standardSchema: saleSchema })
  @ApiResponse({ status: 409, description: 'The id is taken, or the warehouse has too few items.' })
  @ApiResponse({ status: 502, description: 'The warehouse failed.' })
  @ApiResponse({ status: 504, description: 'The warehouse did not answer in time.' })
  create(@Body({ schema: newSaleSchema }) sale: NewSale): Promise<Sale> {
    return this.stock.create(sale);
  }

  @Post(':saleId/restock')
  @HttpCode(200)
  @ApiOperation({ summary: 'Add items to a sale' })
  @ApiResponse({ status: 200, standardSchema: saleSchema })
  @ApiResponse({ status: 404, description: 'There is no such sale.' })
  @ApiResponse({ status: 409, description: 'The warehouse has too few items, or stayed busy.' })
  @ApiResponse({ status: 502, description: 'The warehouse failed.' })
  @ApiResponse({ status: 504, description: 'The warehouse did not answer in time.' })
  @Idempotent({
    scope: false,
    required: false,
    // After any other error the warehouse may have set the items aside, so it is not asked again.
    retryOn: (error) => error instanceof ConflictException || error instanceof LockTimeoutError,
  })
  restock(
    @Param('saleId', { schema: saleIdSchema }) saleId: string,
    @Body({ schema: restockSchema }) { quantity }: Restock,
  ): Promise<Sale> {
    return this.stock.restock(saleId, quantity);
  }

  @Get(':saleId/audit')
  @ApiOperation({ summary: 'Read the audit trail, newest first' })
  @ApiResponse({ status: 200, standardSchema: auditEntrySchema.array() })
  @ApiResponse({ status: 404, description: 'There is no such sale.' })
  audit(
    @Param('saleId', { schema: saleIdSchema }) saleId: string,
    @Query({ schema: auditQuerySchema }) query: AuditQuery,
  ): Promise<AuditEntry[]> {
    return this.sales.audit(saleId, query);
  }
}
