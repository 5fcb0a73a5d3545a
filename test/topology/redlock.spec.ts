import { ConfigurationError, LockLostError, RedisUnavailableError } from 'nestjs-interlock';
import { aborted, lockKeys, queueLength } from '../lock/support.js';
import { startProxy } from '../support/servers.js';
import { startSlowLink } from '../support/slow-link.js';
import { startIndependent } from '../support/topologies.js';
import { failureOf, until } from '../support/waiting.js';
import { appOn, running, takeTurns, timed } from './support.js';

async function setUp(options = {}) {
  const [main, ...servers] = (await running(startIndependent({ count: 6 }))).servers;
  const proxies = await Promise.all(servers.map(startProxy));
  const on = async (members) =>
    (await appOn(main.url, { ...options, lock: { quorum: members.map(({ url }) => url) } })).locks;
  return { servers, proxies, on, locks: await on(proxies), rival: await on(servers) };
}

const allFree = (servers) =>
  until(async () => {
    const keys = await Promise.all(servers.map(({ client }) => lockKeys(client)));
    return keys.flat().length === 0;
  });

test('callers in two apps take turns in fence order, and leave no key', async () => {
  const { servers, locks, rival } = await setUp();
  await takeTurns([locks, rival, locks, rival], 'k', 15);
  await allFree(servers);
});

test('several keys, re-entry, the watchdog, handover and forceRelease work', async () => {
  const { locks, rival } = await setUp();
  const work = async ([a]) => {
    expect(await rival.tryAcquire('b', { wait: 900 })).toBeNull();
    expect(await locks.withLock('a', ({ fence }) => fence)).toBe(a.fence);
  };
  await locks.withLocks(['a', 'b'], work, { lease: 600, reentrant: true });
  const first = await locks.acquire('k');
  const adopted = await rival.adopt(await first.handOver());
  expect(adopted.fence).toBeGreaterThan(first.fence);
  expect(await locks.inspect('k')).toMatchObject({ held: true, fence: adopted.fence });
  expect(await locks.forceRelease('k')).toBe(true);
  expect(await adopted.release()).toBe(false);
});

test('a server that restarts under a busy lock keeps no finished caller in its queue', async () => {
  const { servers, rival } = await setUp();
  const [restarted, ...others] = servers;
  await rival.withLock('k', () => {});
  await restarted.restart();
  // During its pause it queues each contender, and then hears that the others have granted the lock.
  await until(async () => {
    await rival.withLock('k', () => {});
    return (await restarted.client.keys('*generation')).length > 0;
  });
  for (let i = 0; i < 10; i++) await rival.withLock('k', () => {});
  await Promise.all(others.slice(0, 2).map((server) => server.kill()));
  expect(await rival.withLock('k', () => 'held', { wait: '4s' })).toBe('held');
});

test.each(['kill', 'freeze'])('two servers of five (%s) do not delay the rest', async (fault) => {
  const { servers, locks, rival } = await setUp({ timeout: '20s' });
  for (const server of servers.slice(0, 2)) await server[fault]();
  expect((await timed(takeTurns([locks, rival], 'k', 5))).outcome).toHaveLength(10);
  const { ms, outcome } = await timed(
    locks.withLock('k', () => rival.tryAcquire('k', { wait: 700 }), { lease: 600 }),
  );
  expect(outcome).toBeNull();
  expect(ms).toBeLessThan(10_000);
  for (const server of servers.slice(0, 2)) await server.restart();
});

test('without a majority the holder is signalled, and a newcomer is told of an outage', async () => {
  const { servers, locks, rival } = await setUp({ timeout: 300 });
  const lock = await locks.acquire('k', { lease: 600 });
  for (const server of servers.slice(0, 3)) await server.kill();
  expect(await failureOf(rival.acquire('other'))).toBeInstanceOf(RedisUnavailableError);
  await aborted(lock.signal);
  await allFree(servers.slice(3));
});

test('a lock that a majority has forgotten is lost, and one that a minority has is not', async () => {
  const { servers, locks } = await setUp();
  const lock = await locks.acquire('k');
  await until(async () => (await lockKeys(servers[4].client)).length === 1);
  for (const { client } of servers.slice(0, 2)) await client.flushall();
  await lock.extend('30s');
  await until(async () => (await lockKeys(servers[0].client)).length === 1);
  await Promise.all(servers.slice(1).map(({ client }) => client.flushall()));
  expect(await failureOf(lock.extend('30s'))).toBeInstanceOf(LockLostError);
});

test('a renewal waits for a slow server that holds the deciding vote', async () => {
  const { servers, proxies, locks } = await setUp();
  const lock = await locks.acquire('k');
  for (const { client } of servers.slice(0, 2)) await client.flushall();
  proxies[2].delayReplies(200);
  await lock.extend('30s');
  lock.assertHeld();
});

test('the fence grows when the server with the fastest clock leaves', async () => {
  const { servers, proxies, locks } = await setUp({ timeout: 500 });
  const future = (Date.now() + 3_600_000) * 1000;
  await servers[0].client.set('interlock:fence', future);
  for (const proxy of proxies.slice(3)) proxy.refuse();
  expect(await locks.withLock('k', ({ fence }) => fence)).toBe(future + 1);
  for (const proxy of proxies.slice(3)) proxy.heal();
  for (const proxy of proxies.slice(0, 2)) proxy.refuse();
  const next = await until(() => locks.acquire('k').catch(() => undefined));
  expect(next.fence).toBeGreaterThan(future + 1);
});

test('shared locks, and one server named twice, are refused', async () => {
  const { servers, on, locks } = await setUp();
  for (const options of [{ mode: 'read' as const }, { permits: 2 }]) {
    expect(await failureOf(locks.acquire('k', options))).toBeInstanceOf(ConfigurationError);
  }
  expect((await failureOf(on([servers[0], servers[1], servers[0]]))).message).toMatch(/twice/);
});

test('three callers that split the vote elect one winner, every time', async () => {
  const [main, ...servers] = (await running(startIndependent({ count: 4 }))).servers;
  const far = await Promise.all(servers.map((server) => running(startSlowLink(server, 8))));
  const apps = await Promise.all(
    servers.map((_, near) => {
      const quorum = servers.map((server, i) => (i === near ? server : far[i]).url);
      return appOn(main.url, { lock: { quorum } });
    }),
  );
  for (let tick = 0; tick < 30; tick++) {
    const won = await Promise.all(apps.map(({ locks }) => locks.tryAcquire(['tick', tick])));
    expect(won.filter(Boolean)).toHaveLength(1);
    await won.find(Boolean).release();
  }
  await allFree(servers);
});

test('a process sends one contender for a key, and its callers go in order of arrival', async () => {
  const { servers, locks, rival } = await setUp();
  const held = await rival.acquire('k');
  const order = [];
  const cancel = new AbortController();
  const first = failureOf(locks.acquire('k', { signal: cancel.signal }));
  const calls = Array.from({ length: 20 }, (_, i) => locks.withLock('k', () => order.push(i)));
  await queueLength(rival, 'k', 1);
  cancel.abort();
  await first;
  // Its place must last for longer than a silent process's would.
  expect(await rival.tryAcquire('k', { wait: 2200 })).toBeNull();
  calls.push(rival.withLock('k', () => order.push('last')));
  await queueLength(rival, 'k', 2);
  await held.release();
  await Promise.all(calls);
  expect(order.filter((i) => i !== 'last')).toEqual(Array.from({ length: 20 }, (_, i) => i));
  await allFree(servers);
});

test('a slow server that asks for a vote again does not get it after the release', async () => {
  const { servers, proxies, locks } = await setUp();
  const alone = (await appOn(servers[0].url)).locks;
  await alone.acquire('k0');
  await locks.withLock('warm', () => {});
  proxies[0].delayReplies(100);
  await Promise.all(Array.from({ length: 40 }, (_, i) => locks.withLock(`k${i}`, () => {})));
  // Without two others, an inspection has to wait for the slow one, behind all that it was sent.
  for (const proxy of proxies.slice(-2)) proxy.refuse();
  await locks.inspect('warm');
  await locks.inspect('warm');
  expect(await alone.inspect('k0')).toMatchObject({ holders: 1, waiting: 0 });
});

test('a wake-up that overtakes the answer to an earlier one is not lost', async () => {
  const { servers, proxies, locks } = await setUp();
  await locks.inspect('k');
  for (const { client } of servers) await until(async () => (await client.pubsub('CHANNELS'))[0]);
  for (const proxy of proxies) proxy.delayReplies(10, /subscribe/i);
  // If each had to wait for its heartbeat, they would need ten seconds.
  const calls = Array.from({ length: 20 }, (_, i) => locks.withLock('k', () => i, { wait: '6s' }));
  expect(await Promise.all(calls)).toHaveLength(20);
});

test('a server that has lost the lock is repaired though a waiter has it reserved', async () => {
  const { servers, locks, rival } = await setUp();
  const lock = await locks.acquire('k');
  const waiter = rival.acquire('k');
  await queueLength(locks, 'k', 1);
  const { client } = servers[0];
  const state = () => client.getBuffer('interlock:lock:k');
  const token = /w\d+\.[\w-]{12}/.exec((await until(state)).toString('latin1', 34))[0];
  await client.del('interlock:lock:k');
  await until(state);
  await until(async () => (await lock.extend('30s'), (await state()).includes(token)));
  await lock.release();
  await waiter;
});
