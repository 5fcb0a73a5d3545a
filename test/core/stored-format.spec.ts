import { defineScript, LockService, RateLimitService, ScriptService } from 'nestjs-interlock';
import { KeySpace, parentOf } from '../../lib/redis/key-space.js';
import { startApp } from '../support/app.js';
import { startRedis } from '../support/servers.js';

// What release 0.1.0 stored, in base64. Every later release must read it, so it is never edited.
// Its lease, windows and block last until the end of 2036.
const FORMAT_1 = {
  'interlock:fence': 'MTc5ODg4MTIyNTQ5MzY1MQ==',
  'interlock:limit:api:f315360000000:user:1':
    'AVhgGZWQCx5DAAAAAAAAAABYV8GxSpAZQwAAAAAAAAhAWFfBsUqQGUMAAAAAAAAAAAAAAAAAACRA',
  'interlock:limit:api:s315360000000:user:1':
    'AThUGZWQCx5DAAAAAAAAAAA4S8GxSpAZQwAAAAAAAAhAOEvBsUqQGUMAAAAAAAAIQAAAAAAAACRA',
  'interlock:limit:api:s60000:blocked':
    'AfSWFZWQCx5DhF7clJALHkMAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA',
  'interlock:limit:api:t315360000000:user:1':
    'Aaytpy0OgSNDAAAAAAAAAABYUsGxSpAZQwAAAAAAAAhAWFLBsUqQGUMAAAAAAAAAAAAAAAAAAPA/',
  'interlock:lock:stock:a%3Ab':
    'AQBMMsGxSpAZQwAAAAAAAAAAAAAAAAAA8D8AYDGOKcR+QncxLklVQ0dwT2V0ZHJ4YgA=',
  'interlock:once:-icCwjcFBioF4gLvUBJPzc': 'MTpabW00U0NtWjM5enZFZVhwb0h5di1ylACRAgGjdHdv',
};
const HANDED_OVER = 'MSAwIDEgdzEuSVVDR3BPZXRkcnhiIHN0b2NrOmElM0Fi';

let app;
beforeAll(async () => {
  const server = await startRedis();
  for (const [key, value] of Object.entries(FORMAT_1))
    await server.client.set(key, Buffer.from(value, 'base64'));
  app = await startApp({ redis: server.url });
});

test('a stored lock is held, and its token adopts it with a greater fence', async () => {
  const locks = app.get(LockService);
  const { fence } = await locks.inspect(['stock', 'a:b']);
  expect(await locks.tryAcquire(['stock', 'a:b'])).toBeNull();
  expect((await locks.adopt(HANDED_OVER)).fence).toBeGreaterThan(fence);
});

test.each([
  { algorithm: 'sliding-window', limit: 10 },
  { algorithm: 'token-bucket', limit: 1, burst: 10 },
  { algorithm: 'fixed-window', limit: 10 },
])('a stored count goes on under %j', async (options) => {
  const decision = await app
    .get(RateLimitService)
    .consume({ name: 'api', window: '3650d', ...options }, ['user', 1]);
  expect(decision).toMatchObject({ allowed: true, remaining: 6 });
});

test('a stored block holds', async () => {
  const decision = await app
    .get(RateLimitService)
    .consume({ name: 'api', limit: 10, window: '1m' }, 'blocked');
  expect(decision.allowed).toBe(false);
});

test('a stored runOnce is replayed', async () => {
  const buy = defineScript({ name: 'buy', lua: "return 'ran again'" });
  const result = await app
    .get(ScriptService)
    .runOnce(buy, ['user', 'request'], { keys: ['sale'], args: [5] });
  expect(result).toEqual({ reply: [1, 'two'], replayed: true });
});

test('on Cluster, a name keeps its hash tag', () => {
  const space = new KeySpace('', 'interlock', true);
  expect(
    ['stock:42', 'user:2', 'cart:7'].map((name) => space.keyIn(space.slotFor(name), name)),
  ).toEqual(['interlock:{pt6}:stock:42', 'interlock:{4mt}:user:2', 'interlock:{gio}:cart:7']);
});

test('in format 2 it has another, in one of the eight slots that its old one is split into', () => {
  const space = new KeySpace('', 'interlock', true);
  space.advance(2);
  const names = ['stock:42', 'user:2', 'cart:7'];
  expect(names.map((name) => space.keyIn(space.slotFor(name), name))).toEqual([
    'interlock:{6fo}:stock:42',
    'interlock:{403}:user:2',
    'interlock:{su7}:cart:7',
  ]);
  for (const name of names) expect(parentOf(space.slotFor(name))).toBe(space.baseSlotFor(name));
});
