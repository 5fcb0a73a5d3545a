// An instance for a test to freeze or kill. It starts the recipe that RECIPE names, reports `paused` in
// the middle of its work, and goes on at the next message.
import 'reflect-metadata';
import { once } from 'node:events';
import { Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { InterlockModule, LockService, OnceService, REDIS_CLIENT } from 'nestjs-interlock';
import passport from 'passport';
import { Pool } from 'pg';
import { DocumentsService } from '../../../recipes/generated/documents.service.js';
import { ProductsService } from '../../../recipes/generated/products.service.js';
import { Warehouse, WebhooksController } from '../../../recipes/generated/webhooks.controller.js';
import { signature } from './signature.js';

const { RECIPE, REDIS_URL, DATABASE_URL } = process.env;

async function pause(): Promise<any> {
  process.send({ type: 'paused' });
  await once(process, 'message');
}

passport.use(signature);
// The bundler emits no decorator metadata.
Reflect.defineMetadata('design:paramtypes', [Warehouse], WebhooksController);

@Module({
  imports: [InterlockModule.forRoot({ redis: REDIS_URL, lock: { lease: '2s' } })],
  controllers: [WebhooksController],
  providers: [{ provide: Warehouse, useValue: { hasShipped: async () => false, ship: pause } }],
})
class AppModule {}

const app = await NestFactory.create(AppModule, { logger: false });
await app.listen(0, '127.0.0.1');
process.send({ type: 'listening', url: await app.getUrl() });

if (RECIPE === 'cache') {
  await new ProductsService(app.get(REDIS_CLIENT), app.get(OnceService), { load: pause }).get(
    'tea',
  );
} else if (RECIPE === 'fence') {
  const pool = new Pool({ connectionString: DATABASE_URL });
  await new DocumentsService(app.get(LockService), pool)
    .edit('plan', async (body) => (await pause(), `${body} stale`))
    .catch((error) => process.send({ type: 'failed', code: error.code }));
}
