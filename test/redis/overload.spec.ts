import { defineScript, RedisUnavailableError } from 'nestjs-interlock';
import { callsOf, connectTo, startProxy, startRedis } from '../support/servers.js';
import { failureOf, sleep, until } from '../support/waiting.js';
import { expectHonest, setUp } from './sales.js';
import { failuresIn, increment, servicesOn, settled, times } from './support.js';

test('at twice its capacity every sale is acknowledged or not run, and limits and locks go on', async () => {
  const { sale, sold, consume, locks } = await setUp();
  const lock = await locks.acquire('held', { lease: '2s' });
  const [sales, limits, waits] = [[], [], []];
  const startedAt = performance.now();
  for (let elapsed = 0; elapsed < 4500; elapsed = performance.now() - startedAt) {
    while (sales.length < elapsed * 2) {
      const calledAt = performance.now();
      sales.push(sale(1).catch((error) => (waits.push(performance.now() - calledAt), error)));
    }
    limits.push(consume().catch((error) => error));
    // This paces the offered load.
    await sleep(5);
  }
  expectHonest(await Promise.all(sales), await sold());
  expect(failuresIn(await Promise.all(limits))).toEqual([]);
  expect(lock.signal.aborted).toBe(false);
  // Once the overload is plain, callers are turned away long before the timeout.
  expect(Math.min(...waits)).toBeLessThan(1000);
  await lock.release();
});

test.each([
  ['that is new', undefined],
  ['that has been quick so far', 0],
])('64 calls of a 100 ms script %s: none starts late, and nobody gets BUSY', async (_, warmUp) => {
  const { server, sale, sold, consume } = await setUp(['lua-time-limit 1000']);
  if (warmUp !== undefined)
    for (const count of [1, 64, 64]) await Promise.all(times(count, () => sale(0)));
  await server.client.del('sold');
  const other = connectTo(server);
  let running = true;
  const sales = settled(times(64, () => sale(100))).finally(() => (running = false));
  while (running) await Promise.all([other.ping(), consume()]);
  expectHonest(await sales, await sold());
  expect(await sold()).toBeGreaterThan(1);
});

test('limits answer while a 50 MB argument crosses a slow link', async () => {
  const server = await startRedis();
  const proxy = await startProxy(server);
  const { scripts, consume } = await servicesOn(proxy.url, { timeout: '1s' });
  await scripts.run(increment, { keys: ['n'] });
  proxy.throttle(2e6);
  let running = true;
  const large = failureOf(scripts.run(increment, { keys: ['n'], args: [Buffer.alloc(50e6)] }));
  void large.finally(() => (running = false));
  while (running) await consume();
  expect(await large).toBeInstanceOf(RedisUnavailableError);
  expect(await scripts.run(increment, { keys: ['n'] })).toBe(2);
});

test('with batch: false, a call that loops can be killed though its neighbour wrote', async () => {
  const { server, scripts } = await setUp(['lua-time-limit 20'], { timeout: '10s' });
  const lua = "while ARGV[1] == 'loop' do end return redis.call('INCR', KEYS[1])";
  const script = defineScript({ name: 'loops', lua, batch: false });
  const run = (mode) => scripts.run(script, { keys: ['n'], args: [mode] });
  await Promise.all(times(5, () => run('')));
  const results = settled([run(''), run('loop')]);
  await until(() => server.client.script('KILL').catch(() => false));
  const [wrote, looped] = await results;
  expect([wrote, looped.reason]).toEqual([6, expect.stringMatching(/killed/)]);
});

test('a burst of quick calls is not shed, and shares batches', async () => {
  const { server, scripts } = await setUp([], { timeout: '20s' });
  const counts = await Promise.all(times(10_000, () => scripts.run(increment, { keys: ['n'] })));
  expect(counts).toEqual(times(10_000, (i) => i + 1));
  expect(await callsOf(server.client, 'evalsha', 'eval')).toBeLessThan(2000);
});
