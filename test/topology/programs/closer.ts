// Uses Redis as SETTINGS says, waits for a message, and closes. It must then end by itself.
import 'reflect-metadata';
import { once } from 'node:events';
import { Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { Cluster } from 'ioredis';
import { InterlockModule, LockService } from 'nestjs-interlock';

const { nodes, ...options } = JSON.parse(process.env.SETTINGS);
const redis = nodes ? new Cluster(nodes, { lazyConnect: true }) : options;

@Module({ imports: [InterlockModule.forRoot({ redis, timeout: 500, shutdownGrace: 0 })] })
class AppModule {}

const app = await NestFactory.createApplicationContext(AppModule, { logger: false });
const contend = () =>
  Promise.allSettled([1, 2].map(() => app.get(LockService).withLock('k', () => {})));
await contend();
process.send({ type: 'ready' });
await once(process, 'message');
await contend();
await app.close();
process.disconnect();
