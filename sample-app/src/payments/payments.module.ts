import { Module } from '@nestjs/common';
import { SalesModule } from '../sales/sales.module.js';
import { CaptureJob } from './capture.job.js';
import { PaymentsController } from './payments.controller.js';
import { PaymentsService } from './payments.service.js';
import { StandInPaymentProvider } from './stand-in-payment-provider.js';

@Module({
  imports: [SalesModule],
  controllers: [PaymentsController],
  providers: [PaymentsService, CaptureJob, StandInPaymentProvider],
})
export class PaymentsModule {}
