// A test that holds a lock, and never closes its module. It reports what it connected to.
import 'reflect-metadata';
import { subscribe } from 'node:diagnostics_channel';
import { Test } from '@nestjs/testing';
import { LockService, RateLimitService } from 'nestjs-interlock';
import { InterlockTestingModule } from 'nestjs-interlock/testing';

let sockets = 0;
subscribe('net.client.socket', () => sockets++);

const imports = [InterlockTestingModule.forRoot({ redis: 'redis://127.0.0.1:1' })];
const module = await Test.createTestingModule({ imports }).compile();
await module.init();
const locks = module.get(LockService);
await locks.acquire('left-held');
await locks.acquire('brief', { lease: 50, renew: false });
await locks.acquire('brief');
await module.get(RateLimitService).consume({ name: 'a', limit: 1, window: '1h' }, 'a');
process.send({ type: 'done', sockets }, () => process.disconnect());
