import { Module } from '@nestjs/common';
import { SalesModule } from '../sales/sales.module.js';
import { ExpiryJob } from './expiry.job.js';

@Module({ imports: [SalesModule], providers: [ExpiryJob] })
export class ExpiryModule {}
