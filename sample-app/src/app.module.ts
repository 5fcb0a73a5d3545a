import { Module } from '@nestjs/common';
import { ScheduleModule } from '@nestjs/schedule';
import { InterlockModule } from 'nestjs-interlock';
import { config } from './config.js';
import { DemoModule } from './demo/demo.module.js';
import { ExpiryModule } from './expiry/expiry.module.js';
import { OrdersModule } from './orders/orders.module.js';
import { PaymentsModule } from './payments/payments.module.js';
import { SalesModule } from './sales/sales.module.js';

@Module({
  imports: [
    InterlockModule.forRoot({ redis: config.REDIS_URL }),
    ScheduleModule.forRoot(),
    SalesModule,
    OrdersModule,
    PaymentsModule,
    ExpiryModule,
    // Delete this line, and src/demo, in your copy.
    DemoModule,
  ],
})
export class AppModule {}
