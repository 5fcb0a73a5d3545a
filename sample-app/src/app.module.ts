import { Module } from '@nestjs/common';
import { ScheduleModule } from '@nestjs/schedule';
import { Redis } from 'ioredis';
import { InterlockModule } from 'nestjs-interlock';
import { config } from './config.js';
import { DemoModule } from './demo/demo.module.js';
import { ExpiryModule } from './expiry/expiry.module.js';
import { OrdersModule } from './orders/orders.module.js';
import { PaymentsModule } from './payments/payments.module.js';
import { SalesModule } from './sales/sales.module.js';

@Module({
  imports: [
    InterlockModule.forRoot({
      // Only its settings are used. `commandTimeout` is for the app's own reads, by @InjectRedis().
      redis: new Redis(config.REDIS_URL, { lazyConnect: true, commandTimeout: 2000 }),
    }),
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
