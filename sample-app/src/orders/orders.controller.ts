import { Body, Controller, Get, HttpCode, Param, Post, Query } from '@nestjs/common';
import { ApiBody, ApiHeader, ApiOperation, ApiResponse, ApiTags } from '@nestjs/swagger';
import { AtomicScript, Locked, ScriptReply } from 'nestjs-interlock';
import { BuyerRoutes } from '../auth/buyer-routes.decorator.js';
import { Buyer } from '../auth/buyer.decorator.js';
import { saleIdSchema } from '../sales/sale.schemas.js';
import { IdempotencyKey } from './idempotency-key.decorator.js';
import { newOrderSchema, orderRefSchema, orderSchema, ordersQuerySchema } from './order.schemas.js';
import type { NewOrder, Order, OrderRef, OrdersQuery } from './order.schemas.js';
import { cancelOrder, orderKeys } from './order.scripts.js';
import { OrdersService } from './orders.service.js';

@ApiTags('Orders')
@BuyerRoutes()
@Controller('sales/:saleId/orders')
export class OrdersController {
  constructor(private readonly orders: OrdersService) {}

  @Post()
  @ApiOperation({ summary: 'Buy; with no body, one item' })
  @ApiBody({ required: false })
  @ApiHeader({ name: 'Idempotency-Key', description: 'A retry with it gets the first answer.' })
  @ApiResponse({ status: 201, standardSchema: orderSchema })
  @ApiResponse({ status: 404, description: 'There is no such sale.' })
  @ApiResponse({ status: 409, description: 'Over the cap per buyer, or more than is left.' })
  @ApiResponse({ status: 410, description: 'Sold out.' })
  @ApiResponse({ status: 422, description: 'The Idempotency-Key was used for another quantity.' })
  place(
    @Param('saleId', { schema: saleIdSchema }) saleId: string,
    @Buyer() buyer: string,
    @Body({ schema: newOrderSchema }) { quantity }: NewOrder,
    @IdempotencyKey() idempotencyKey?: string,
  ): Promise<Order> {
    return this.orders.place({ saleId, buyer, quantity, idempotencyKey });
  }

  @Get()
  @ApiOperation({ summary: 'List your orders, newest first' })
  @ApiResponse({ status: 200, standardSchema: orderSchema.array() })
  @ApiResponse({ status: 404, description: 'There is no such sale.' })
  list(
    @Param('saleId', { schema: saleIdSchema }) saleId: string,
    @Buyer() buyer: string,
    @Query({ schema: ordersQuerySchema }) query: OrdersQuery,
  ): Promise<Order[]> {
    return this.orders.list(saleId, buyer, query);
  }

  @Get(':orderId')
  @ApiOperation({ summary: 'Show your order' })
  @ApiResponse({ status: 200, standardSchema: orderSchema })
  @ApiResponse({ status: 404, description: 'You have no such order.' })
  get(@Param({ schema: orderRefSchema }) ref: OrderRef, @Buyer() buyer: string): Promise<Order> {
    return this.orders.get(ref, buyer);
  }

  @Post(':orderId/cancellation')
  @HttpCode(200)
  @ApiOperation({ summary: 'Cancel your unpaid order' })
  @ApiResponse({ status: 200, standardSchema: orderSchema })
  @ApiResponse({ status: 404, description: 'You have no such order.' })
  @ApiResponse({ status: 409, description: 'The order is paid.' })
  // The same lock as the payment's, so a cancellation waits for a payment that is under way.
  @Locked('order', { by: (ref) => [ref.saleId, ref.orderId], lease: '5s' })
  @AtomicScript(cancelOrder, {
    keys: (ref) => orderKeys(ref.saleId),
    args: (ref, buyer) => [ref.orderId, 'cancelled', buyer],
  })
  async cancel(
    @Param({ schema: orderRefSchema }) _ref: OrderRef,
    @Buyer() _buyer: string,
    @ScriptReply(cancelOrder) order: Order,
  ): Promise<Order> {
    return order;
  }
}
