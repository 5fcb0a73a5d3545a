import { Controller, Get, Param } from '@nestjs/common';
import { ApiNotFoundResponse, ApiOkResponse, ApiOperation, ApiTags } from '@nestjs/swagger';
import { saleIdSchema, saleSchema } from './sale.schemas.js';
import type { Sale } from './sale.schemas.js';
import { SalesService } from './sales.service.js';

@ApiTags('Sales')
@Controller('sales')
export class SalesController {
  constructor(private readonly sales: SalesService) {}

  @Get(':saleId')
  @ApiOperation({ summary: 'Show a sale and its stock' })
  @ApiOkResponse({ standardSchema: saleSchema })
  @ApiNotFoundResponse({ description: 'There is no such sale.' })
  get(@Param('saleId', { schema: saleIdSchema }) saleId: string): Promise<Sale> {
    return this.sales.get(saleId);
  }
}
