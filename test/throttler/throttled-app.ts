// Runs as a process of its own, because jest cannot load @nestjs/throttler beside Nest 12.
import 'reflect-metadata';
import { Controller, Get, Module } from '@nestjs/common';
import { APP_GUARD, NestFactory } from '@nestjs/core';
import { Throttle, ThrottlerGuard, ThrottlerModule } from '@nestjs/throttler';
import { InterlockModule, RateLimitService } from 'nestjs-interlock';
import { InterlockThrottlerStorage } from 'nestjs-interlock/throttler';

@Controller()
class Routes {
  @Get() get() {}
  @Get('closed') @Throttle({ default: { limit: 0 } }) closed() {}
  @Get('strict') @Throttle({ default: { limit: 1, blockDuration: 3_600_000 } }) strict() {}
}

const redis = process.env.REDIS;
const throttlers = [{ limit: 3, ttl: 60_000 }];
const imports = process.env.SHARED
  ? [
      InterlockModule.forRoot({ redis }),
      ThrottlerModule.forRootAsync({
        inject: [RateLimitService],
        useFactory: (limiter) => ({ throttlers, storage: new InterlockThrottlerStorage(limiter) }),
      }),
    ]
  : [ThrottlerModule.forRoot({ throttlers, storage: new InterlockThrottlerStorage(redis) })];

@Module({
  imports,
  controllers: [Routes],
  providers: [{ provide: APP_GUARD, useClass: ThrottlerGuard }],
})
class App {}

const app = await NestFactory.create(App, { logger: false, forceCloseConnections: true });
await app.listen(0, '127.0.0.1');
process.send({ type: 'listening', url: await app.getUrl() });
process.once('disconnect', () => void app.close());
