import type { ServerResponse } from 'node:http';
import { fileURLToPath } from 'node:url';
import { Module, RequestMethod } from '@nestjs/common';
import type { MiddlewareConsumer, NestModule } from '@nestjs/common';
import { HttpAdapterHost } from '@nestjs/core';
import type { ExpressAdapter } from '@nestjs/platform-express';
import { SalesModule } from '../../sales/sales.module.js';
import { DEMO_SALE } from '../demo-sale.js';
import { DashboardController } from './dashboard.controller.js';
import { Denials } from './denials.js';

const PAGE = fileURLToPath(new URL('../../../public', import.meta.url));

@Module({ imports: [SalesModule], controllers: [DashboardController], providers: [Denials] })
export class DashboardModule implements NestModule {
  constructor(private readonly host: HttpAdapterHost<ExpressAdapter>) {}

  configure(consumer: MiddlewareConsumer): void {
    const purchases = { path: `sales/${DEMO_SALE.id}/orders`, method: RequestMethod.POST };
    consumer.apply(Denials).forRoutes(purchases);
    this.host.httpAdapter.useStaticAssets(PAGE, {
      setHeaders: (response: ServerResponse) =>
        response.setHeader('Content-Security-Policy', "default-src 'self'; frame-ancestors 'none'"),
    });
  }
}
