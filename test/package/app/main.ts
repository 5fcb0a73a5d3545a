// A lock, a limit and a script on a real server, in an app that has no optional peer.
import { equal, rejects } from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { GoneException, Injectable, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { Redis } from 'ioredis';
import {
  InjectRedis,
  InterlockModule,
  LockService,
  LockTimeoutError,
  RateLimitedError,
} from 'nestjs-interlock';
import { Shop } from './shop.js';

@Injectable()
class Visit {
  constructor(
    private readonly shop: Shop,
    private readonly locks: LockService,
    @InjectRedis() private readonly redis: Redis,
  ) {}

  async run(id: string) {
    const lock = await this.locks.acquire(['stock', id]);
    await rejects(this.shop.count(id), LockTimeoutError);
    await lock.release();
    equal(await this.shop.count(id), id);

    equal(await this.shop.ask(id), id);
    await rejects(this.shop.ask(id), RateLimitedError);

    await this.redis.set(`stock:${id}`, 1);
    equal(await this.shop.buy(id), 0);
    await rejects(this.shop.buy(id), GoneException);
    equal(await this.redis.get(`stock:${id}`), '0');
  }
}

// An instance, so that the app's own ioredis has to fit the package's types.
const redis = new Redis(process.env.REDIS_URL!, { lazyConnect: true });

@Module({ imports: [InterlockModule.forRoot({ redis })], providers: [Shop, Visit] })
class AppModule {}

async function main() {
  const app = await NestFactory.createApplicationContext(AppModule, { logger: ['error'] });
  await app.get(Visit).run(randomUUID());
  await app.close();
  console.log('passed');
}

void main();
