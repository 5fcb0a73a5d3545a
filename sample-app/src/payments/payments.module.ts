import { Module } from '@nestjs/common';
import { PaymentsController } from './payments.controller.js';
import { PaymentsService } from './payments.service.js';
import { StandInPaymentProvider } from './stand-in-payment-provider.js';

@Module({ controllers: [PaymentsController], providers: [PaymentsService, StandInPaymentProvider] })
export class PaymentsModule {}
