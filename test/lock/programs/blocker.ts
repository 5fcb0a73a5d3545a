// Takes the lock "k" at each message, and first of all blocks the event loop for `blockMs`.
import 'reflect-metadata';
import { Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { InterlockModule, LockService } from 'nestjs-interlock';

@Module({ imports: [InterlockModule.forRoot({ redis: process.env.REDIS_URL })] })
class AppModule {}

const app = await NestFactory.createApplicationContext(AppModule, { logger: false });

process.on('message', (blockMs: number) => {
  const work = (lock) => {
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, blockMs);
    lock.assertHeld();
    return lock.fence;
  };
  app
    .get(LockService)
    .withLock('k', work)
    .then(
      (fence) => process.send({ type: 'ended', fence }),
      (error) => process.send({ type: 'ended', error: error.code }),
    );
});
process.send({ type: 'ready' });
