import { Controller, HttpCode, Param, Post } from '@nestjs/common';
import { ApiOperation, ApiResponse, ApiTags } from '@nestjs/swagger';
import { Idempotent } from 'nestjs-interlock';
import { BuyerRoutes } from '../auth/buyer-routes.decorator.js';
import { Buyer } from '../auth/buyer.decorator.js';
import type { SignedIn } from '../auth/buyer.decorator.js';
import { orderRefSchema, orderSchema } from '../orders/order.schemas.js';
import type { Order, OrderRef } from '../orders/order.schemas.js';
import { PaymentsService } from './payments.service.js';

@ApiTags('Orders')
@BuyerRoutes()
@Controller('sales/:saleId/orders/:orderId/payment')
export class PaymentsController {
  constructor(private readonly payments: PaymentsService) {}

  @Post()
  @HttpCode(200)
  @ApiOperation({ summary: 'Pay for your order; safe to retry' })
  @ApiResponse({ status: 200, standardSchema: orderSchema })
  @ApiResponse({ status: 402, description: 'The card was declined.' })
  @ApiResponse({ status: 404, description: 'You have no such order.' })
  @ApiResponse({ status: 409, description: 'Cancelled, or a later attempt took over.' })
  @ApiResponse({ status: 502, description: 'The payment provider failed.' })
  @ApiResponse({ status: 504, description: 'The payment provider did not answer in time.' })
  // A payment that failed or was cut off is safe to take up again: see PaymentsService.
  @Idempotent({
    scope: (request: SignedIn) => request.user.id,
    required: false,
    retryOn: () => true,
    onAbandoned: 'rerun',
    lease: '2s',
  })
  pay(@Param({ schema: orderRefSchema }) ref: OrderRef, @Buyer() buyer: string): Promise<Order> {
    return this.payments.pay(ref, buyer);
  }
}
