import fc from 'fast-check';
import { LockService } from 'nestjs-interlock';
import { startApp } from '../support/app.js';
import { startRedis } from '../support/servers.js';
import { compile } from './support.js';

const share = fc.constantFrom(
  {},
  { mode: 'read' },
  { permits: 3 },
  { permits: 3, weight: 2 },
  { permits: 2 },
);
const step = fc.record({
  action: fc.constantFrom(
    'take',
    'take',
    'take',
    'release',
    'release',
    'downgrade',
    'pass',
    'force',
  ),
  share,
  index: fc.nat(3),
});

/** What a caller sees of each step. */
async function play(locks: LockService, key, steps) {
  const held = [];
  const seen = [];
  const act = async ({ action, share, index }) => {
    if (action === 'force') return locks.forceRelease(key);
    if (action === 'take') {
      const lock = await locks.tryAcquire(key, share);
      return lock && held.push(lock);
    }
    const lock = held[index % held.length];
    if (!lock || action !== 'pass') return lock?.[action]();
    return held.push(await locks.adopt(await lock.handOver()));
  };
  for (const each of steps) {
    const result = await act(each).catch((error) => error.code);
    const { mode, holders, permitsUsed } = await locks.inspect(key);
    seen.push({ result, mode, holders, permitsUsed });
  }
  await Promise.all(held.map((lock) => lock.release()));
  return seen;
}

test('locks in memory answer as those in Redis do', async () => {
  const redis = await startRedis();
  const real = (await startApp({ redis: redis.url })).get(LockService);
  const memory = (await compile()).module.get(LockService);
  let key = 0;
  const same = async (steps) => {
    key++;
    expect(await play(memory, key, steps)).toEqual(await play(real, key, steps));
  };
  const steps = fc.array(step, { minLength: 5, maxLength: 20 });
  await fc.assert(fc.asyncProperty(steps, same), { seed: 9, numRuns: 150 });
});
