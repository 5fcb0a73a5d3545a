// Format 2 on Clusters of real sizes, and beside the real release 0.1.0.
import { readFileSync } from 'node:fs';
import { OnceService, RateLimitService } from 'nestjs-interlock';
import { ConnectionManager } from '../../lib/redis/connection-manager.js';
import { BASE_SLOTS, childrenOf, KeySpace, spreadSlotFor } from '../../lib/redis/key-space.js';
import { queueLength } from '../lock/support.js';
import { statusesOf, useCli } from '../on-call/cli.js';
import { recordingLogger } from '../support/app.js';
import { onCleanup } from '../support/cleanup.js';
import { stepClock, useFakeClocks } from '../support/fake-clock.js';
import { startCluster } from '../support/topologies.js';
import { failureOf, until } from '../support/waiting.js';
import { addEmptyPrimary, keepBusy, neighbours } from '../topology/moving-slots.js';
import { appOn, clusterClient, running } from '../topology/support.js';
import { usePeers } from './releases.js';

const [cli, startPeer] = [useCli(), usePeers()];
const policy = { name: 'quota', limit: 1_000_000, window: '300d', algorithm: 'fixed-window' };
const subjectsOf = (count) => Array.from({ length: count }, (_, i) => `user-${i}`);
const onAll = ({ servers }, command) => Promise.all(servers.map(({ client }) => command(client)));
const spreadFully = (...apps) => until(() => apps.every(({ keys }) => keys.format === 2), 100_000);

async function start(cluster, options = {}, redisOptions = {}) {
  const logger = recordingLogger();
  const started = await appOn(clusterClient(cluster, { redisOptions }), options, { logger });
  return { ...started, lines: logger.lines, limiter: started.app.get(RateLimitService) };
}

/** The different amounts that the subjects have used, after `action`. */
async function usedAfter(action, { limiter }, subjects) {
  const used = new Set();
  for (let at = 0; at < subjects.length; at += 2000) {
    const calls = subjects.slice(at, at + 2000).map((one) => limiter[action](policy, one));
    for (const { remaining } of await Promise.all(calls)) used.add(policy.limit - remaining);
  }
  return [...used];
}

test.each([5, 10, 12, 32])('%i primaries share the keys within a quarter', async (primaries) => {
  const cluster = await running(startCluster({ primaries }));
  const apps = await Promise.all([
    start(cluster, { timeout: '10s' }),
    start(cluster, { timeout: '10s' }),
  ]);
  expect(apps.map(({ keys }) => keys.format)).not.toContain(1);
  const subjects = subjectsOf(20_000);
  expect(await usedAfter('consume', apps[0], subjects)).toEqual([1]);
  await spreadFully(...apps);
  expect(await usedAfter('peek', apps[1], subjects)).toEqual([1]);
  const counts = await onAll(cluster, async (client) => (await client.keys('*:limit:*')).length);
  expect(Math.max(...counts) / Math.min(...counts)).toBeLessThanOrEqual(1.25);
});

test('a Cluster that grows is spread while it is resharded, and no call fails', async () => {
  const cluster = await running(startCluster({ primaries: 4 }));
  const subjects = subjectsOf(200_000);
  const filler = await start(cluster, { timeout: '30s' });
  await usedAfter('consume', filler, subjects);
  const apps = [await start(cluster), await start(cluster)];
  const held = await Promise.all(subjectsOf(50).map((name) => apps[0].locks.acquire(name)));
  const load = keepBusy(apps, ['x', 'y', 'z'], subjects.slice(0, 1000), policy);
  const target = await addEmptyPrimary(cluster);
  expect(apps[0].keys.format).toBe(1);
  for (const slot of [BASE_SLOTS[0], BASE_SLOTS[8], ...childrenOf(BASE_SLOTS[15]).slice(0, 3)])
    await cluster.moveSlot(slot, target);
  await spreadFully(filler, ...apps);
  await load.progress(500);

  expect(await load.stop(1)).toEqual([]);
  expect(await Promise.all(held.map((lock) => lock.release()))).not.toContain(false);
  expect(await usedAfter('peek', filler, subjects.slice(1000))).toEqual([1]);
});

test('a lock that is carried to a primary whose clock is 25 s fast keeps its holder', async () => {
  onCleanup(useFakeClocks());
  const cluster = await running(startCluster());
  const space = new KeySpace('', 'interlock', true);
  const names = neighbours(space, 'k', 20);
  const { primary } = await cluster.shardOf(space.slotFor('k'));
  const target = cluster.servers.find((server) => server !== primary);
  for (const slot of new Set(names.map(spreadSlotFor))) await cluster.moveSlot(slot, target);
  stepClock(target, 25_000);
  const { app, locks, keys } = await start(cluster);
  app.get(ConnectionManager).spreader['round'] = () => {};
  // A new subscription renews every lease, and so would tell the holder early.
  await locks.withLock('k', () => {});
  await until(async () => (await onAll(cluster, (client) => client.pubsub('CHANNELS'))).flat()[0]);
  await Promise.all(names.map((name) => locks.inspect(name)));
  const held = await Promise.all(names.map((name) => locks.acquire(name, { lease: '10s' })));
  // The rival boots too late to have seen the old slot, and asks before the holder knows of the new ones.
  await primary.client.set(keys.gateOf(keys.slotFor('k')), 'moving');
  const { locks: rival } = await start(cluster);
  const taken = Promise.all(names.map((name) => rival.tryAcquire(name)));
  await rival.inspect(names[0]);
  expect(keys.format).toBe(1);
  keys.advance('spreading');
  expect((await taken).filter(Boolean)).toEqual([]);
  expect(await Promise.all(held.map((lock) => lock.release()))).not.toContain(false);
});

test('the documented ACL user can spread, and one who cannot scan is told', async () => {
  const cluster = await running(startCluster({ primaries: 5 }));
  const page = readFileSync(new URL('../../docs/deployment.md', import.meta.url), 'utf8');
  const rule = /^ACL SETUSER app ([^`]+)/m.exec(page)[1].trim().split(/\s+/);
  await onAll(cluster, (client) => client.acl('SETUSER', 'app', ...rule, '-scan'));
  const app = await start(cluster, {}, { username: 'app', password: 'secret' });
  expect([app.keys.format, app.lines.join()]).toEqual([
    1,
    expect.stringMatching(/cannot be spread.*scan/),
  ]);
  await usedAfter('consume', app, subjectsOf(100));
  const readers = await Promise.all([1, 2].map(() => app.locks.acquire('k', { mode: 'read' })));
  await onAll(cluster, (client) => client.acl('SETUSER', 'app', '+scan'));
  await spreadFully(app);
  expect(await usedAfter('peek', app, subjectsOf(100))).toEqual([1]);
  expect(await Promise.all(readers.map((lock) => lock.release()))).toEqual([true, true]);
});

test('the command line spreads only when told, and only where that gains something', async () => {
  const [small, large] = [
    await running(startCluster()),
    await running(startCluster({ primaries: 5 })),
  ];
  const run = ({ servers }, command) => cli(servers[0].url, command, '--json');
  expect(statusesOf(await run(large, 'doctor')).spread).toBe('warn');
  expect((await onAll(large, (client) => client.keys('*spread*'))).flat()).toEqual([]);
  const results = [await run(small, 'spread'), await run(large, 'spread')];
  expect(results.map(({ code, json }) => [code, json.format])).toEqual([
    [0, 1],
    [0, 2],
  ]);
});

test('a primary that restarts empty gets its mark back, and a newcomer is not misled', async () => {
  const cluster = await running(startCluster({ primaries: 5 }));
  const first = await start(cluster);
  await spreadFully(first);
  const { client } = cluster.servers[0];
  await client.flushall();
  expect((await start(cluster)).keys.format).toBe(2);
  await until(() => client.get(first.keys.gateOf(BASE_SLOTS[0])), 30_000);
});

describe('on 10 primaries that release 0.1.0 uses', () => {
  let cluster, url;
  beforeEach(async () => {
    cluster = await running(startCluster({ primaries: 10 }));
    url = cluster.servers[0].url;
  });
  const spread = () => cli(url, 'spread');

  async function rollBack() {
    const page = readFileSync(new URL('../../docs/deployment.md', import.meta.url), 'utf8');
    const [step] = /^2\. Delete the keys.*?^3\./ms.exec(page);
    for (const [pattern] of step.matchAll(/interlock:[^`\s]+/g)) {
      await onAll(cluster, async (client) => {
        for (const key of await client.keys(pattern)) await client.del(key);
      });
    }
  }

  test('both stay in format 1 until the operator spreads, and then all that it stored holds', async () => {
    const old = await startPeer({ nodes: cluster.nodes }, 'old');
    // It has not made a call yet.
    const app = await start(cluster, { timeout: '10s' });
    expect([app.keys.format, app.lines.join()]).toEqual([
      1,
      expect.stringMatching(/interlock spread --redis.*rateLimit\.redis/),
    ]);
    const fresh = await startPeer({ nodes: cluster.nodes }, 'new');
    await Promise.all([old('add', 50), fresh('add', 50)]);
    expect(await fresh('sum')).toBe(100);
    const algorithms = ['sliding-window', 'fixed-window', 'token-bucket'];
    const policies = algorithms.map((algorithm) => ({
      name: 'p',
      algorithm,
      limit: 3,
      window: '1d',
    }));
    const subjects = ['ann', ['org', 7], 'a:b', '2001:db8::1'];
    for (const one of policies) {
      for (const subject of subjects) await old('consume', one, subject);
      await old('block', one, 'bob');
    }
    const { reply } = await old('runOnce', 'id', [1]);
    const fence = await old('acquire', 'job');
    const token = await old('handOver', 'job');
    await old('acquire', 'page', { mode: 'read', lease: '5m' });
    await old('acquire', 'page', { mode: 'read', lease: '5m' });
    expect(await spread()).toMatchObject({ code: 1, stdout: expect.stringContaining('at work') });

    old.kill();
    await onAll(cluster, (client) => client.script('FLUSH'));
    const doctor = await cli(url, 'doctor', '--json');
    expect(statusesOf(doctor).spread).toBe('warn');
    // The command would wait for these leases to end.
    await app.app.get(ConnectionManager).spreader.begin();
    await until(async () => (await spread()).code === 0, 60_000);
    await spreadFully(app);
    for (const one of policies) {
      for (const subject of subjects)
        expect((await fresh('consume', one, subject)).remaining).toBe(1);
      expect((await fresh('consume', one, 'bob')).allowed).toBe(false);
    }
    expect(await fresh('runOnce', 'id', [1])).toEqual({ reply, replayed: true });
    expect([await fresh('tryAcquire', 'job'), await fresh('tryAcquire', 'page')]).toEqual([
      null,
      null,
    ]);
    expect(await fresh('adopt', 'job', token)).toBeGreaterThan(fence);
    await failureOf(fresh('adopt', 'job', token));
    expect((await cli(url, 'locks')).stdout).toMatch(/^page +read/m);
    expect((await cli(url, 'limited')).stdout.match(/bob .*blocked/g)).toHaveLength(3);
    expect(statusesOf(await cli(url, 'doctor', '--json')).spread).toBe('ok');
  });

  test('spread refuses while it only holds a lock, and says when to try again', async () => {
    const old = await startPeer({ nodes: cluster.nodes }, 'old');
    await old('acquire', 'payout', { lease: '5m' });
    old.kill();
    expect(await spread()).toMatchObject({ code: 1, stdout: expect.stringContaining('try again') });
    await onAll(cluster, async (client) => {
      for (const key of await client.keys('*:receipt:*')) await client.del(key);
    });
    expect(await spread()).toMatchObject({ code: 1, stdout: expect.stringContaining('a lease') });
    const { locks } = await start(cluster);
    const waiter = locks.acquire('payout', { wait: '2m' });
    await queueLength(locks, 'payout', 1);
    expect(await spread()).toMatchObject({ code: 1, stdout: expect.stringContaining('a lease') });
    await locks.forceRelease('payout');
    await waiter;
    expect((await spread()).code).toBe(0);
  });

  test('its fences alone keep the Cluster in format 1', async () => {
    const old = await startPeer({ nodes: cluster.nodes }, 'old');
    await old('acquire', 'k');
    await onAll(cluster, (client) => client.script('FLUSH'));
    const { locks, keys } = await start(cluster);
    expect([keys.format, await locks.tryAcquire('k')]).toEqual([1, null]);
  });

  test('one that starts after the spread is reported, and the documented rollback is safe', async () => {
    const app = await start(cluster);
    await spreadFully(app);
    const { fence } = await app.locks.acquire('k');
    const old = await startPeer({ nodes: cluster.nodes }, 'old');
    const reported = () =>
      app.lines.some((line) => line.startsWith('error: A process of release 0.1.0'));
    await until(async () => (await old('add', 1)) && reported(), 60_000);
    await old('acquire', 'mistake', { lease: '5m' });
    const [doctor, refusal] = [await cli(url, 'doctor', '--json'), await spread()];
    expect([statusesOf(doctor).spread, doctor.code, refusal.code]).toEqual(['fail', 1, 1]);
    await app.app.close();

    await rollBack();
    expect(await old('acquire', 'k')).toBeGreaterThan(fence);
    const again = await start(cluster);
    expect([again.keys.format, await again.locks.tryAcquire('k')]).toEqual([1, null]);
    expect(again.app.get(ConnectionManager).spreader.pinned).toBe(true);
  });

  test('nothing from before the documented rollback comes back at the next spread', async () => {
    const first = await start(cluster);
    await spreadFully(first);
    await first.limiter.block(policy, 'bob', '1h');
    await first.app.get(OnceService).run('paid', () => 'before');
    await first.app.close();
    await rollBack();
    const again = await start(cluster);
    await spreadFully(again);
    expect((await again.limiter.peek(policy, 'bob')).allowed).toBe(true);
    expect((await again.app.get(OnceService).run('paid', () => 'after')).value).toBe('after');
  });
});

test('the harness moves a slot although a MIGRATE times out', async () => {
  const cluster = await running(startCluster());
  const slot = new KeySpace('', 'interlock', true).slotOf('k');
  const { source, target, finish } = await cluster.beginMove(slot);
  await source.client.cluster('SETSLOT', slot, 'STABLE');
  await source.client.set('k', 'v');
  await source.client.cluster('SETSLOT', slot, 'MIGRATING', target.id);
  await target.client.client('PAUSE', 5500, 'WRITE');
  await finish();
  expect(await target.client.get('k')).toBe('v');
});
