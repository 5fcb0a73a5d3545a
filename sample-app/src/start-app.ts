import { Logger, StandardSchemaValidationPipe } from '@nestjs/common';
import type { INestApplication } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { AppModule } from './app.module.js';
import { config } from './config.js';
import { describeApi } from './describe-api.js';

export async function startApp(): Promise<INestApplication> {
  const app = await NestFactory.create(AppModule, { return503OnClosing: true });
  app.useGlobalPipes(new StandardSchemaValidationPipe({ validateCustomDecorators: true }));
  describeApi(app);
  // Loopback only, for as long as the guards are stand-ins.
  await app.listen(config.PORT, '127.0.0.1');
  const url = await app.getUrl();
  Logger.log(`The app is at ${url} and its API pages at ${url}/docs`, 'FlashSale');
  return app;
}
