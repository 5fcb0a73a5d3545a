// From format 1 to format 2, on a small Cluster that is told to spread. test/slow has the large ones.
import { defineScript, OnceService, RateLimitService, ScriptService } from 'nestjs-interlock';
import { ConnectionManager } from '../../lib/redis/connection-manager.js';
import { BASE_SLOTS, childrenOf } from '../../lib/redis/key-space.js';
import { queueLength } from '../lock/support.js';
import { onCleanup } from '../support/cleanup.js';
import { startCluster } from '../support/topologies.js';
import { failureOf, gate, until } from '../support/waiting.js';
import { behindProxies, keepBusy, openMove } from './moving-slots.js';
import { appOn, clusterClient, running } from './support.js';

let cluster;
beforeAll(async () => {
  cluster = await running(startCluster());
});
beforeEach(() => onAll((client) => client.flushall()));

const onAll = (command) => Promise.all(cluster.servers.map(({ client }) => command(client)));
const policy = { name: 'quota', limit: 1_000_000, window: '300d', algorithm: 'fixed-window' };
const namesOf = (count, start) => Array.from({ length: count }, (_, i) => `${start}${i}`);

async function start(redis = clusterClient(cluster), timeout = 10_000) {
  const started = await appOn(redis, { timeout });
  const { app } = started;
  const { spreader } = app.get(ConnectionManager);
  return { ...started, spreader, limiter: app.get(RateLimitService), once: app.get(OnceService) };
}

/** An app that learns of the spreading only when a batch is sent back, and moves nothing by itself. */
async function startUnaware(redis?, timeout?) {
  const app = await start(redis, timeout);
  app.spreader['round'] = () => {};
  return app;
}

const spreadFully = (...apps) => until(() => apps.every(({ keys }) => keys.format === 2), 30_000);

async function collect(items) {
  const all = [];
  for await (const item of items) all.push(item);
  return all;
}

test('locks, queues, counts, blocks and records are carried over whole, while calls go on', async () => {
  const apps = [await start(), await start()];
  const [a, b] = apps;
  const subjects = [...namesOf(600, 'user-'), '2001:db8::1', 'a#b'];
  await Promise.all(subjects.map((subject) => a.limiter.consume(policy, subject)));
  await a.limiter.block(policy, 'mallory', '1h');
  const held = await Promise.all([
    a.locks.acquire('stock:42'),
    ...[a, b].map(({ locks }) => locks.acquire('page', { mode: 'read' })),
  ]);
  const waiter = b.locks.acquire('stock:42', { wait: '1m' });
  await queueLength(a.locks, 'stock:42', 1);
  const receipt = 'x'.repeat(40_000);
  await a.once.run('paid', () => receipt);
  const [began, ends] = [gate(), gate()];
  const unfinished = a.once.run('paying', () => (began.open(), ends));
  await began;
  const time = defineScript({ name: 'time', lua: "return redis.call('TIME')" });
  const { reply } = await a.app.get(ScriptService).runOnce(time, 'id', {});
  const load = keepBusy(apps, ['x', 'y', 'z'], subjects.slice(0, 100), policy);
  await load.progress(50);

  await a.spreader.begin();
  await spreadFully(a, b);
  await load.progress(200);
  expect(await load.stop(1)).toEqual([]);

  const late = await start();
  expect(late.keys.format).toBe(2);
  const counts = await Promise.all(
    subjects.slice(100).map((one) => late.limiter.peek(policy, one)),
  );
  expect(new Set(counts.map(({ remaining }) => remaining))).toEqual(new Set([policy.limit - 1]));
  expect(await collect(late.limiter.limited())).toMatchObject([{ subject: 'mallory' }]);
  expect(await late.locks.tryAcquire('page')).toBeNull();
  const listed = await collect(late.locks.list());
  expect(listed.map(({ key, holders, waiting }) => `${key} ${holders} ${waiting}`).sort()).toEqual([
    'page 2 0',
    'stock:42 1 1',
  ]);
  expect(listed[0].owners[0].instance).toContain(String(process.pid));
  expect(await Promise.all(held.map((lock) => lock.release()))).toEqual([true, true, true]);
  expect((await waiter).fence).toBeGreaterThan(held[0].fence);
  const again = () => 'ran twice';
  const joined = late.once.run('paying', again);
  ends.open('done');
  expect([await unfinished, await joined]).toMatchObject([{ value: 'done' }, { value: 'done' }]);
  expect(await late.once.run('paid', again)).toEqual({ value: receipt, replayed: true });
  expect(await late.app.get(ScriptService).runOnce(time, 'id', {})).toEqual({
    reply,
    replayed: true,
  });
  await late.app.get(ConnectionManager).ping();

  const stored = (await onAll((client) => client.keys('*'))).flat();
  const retired = stored.filter((key) => BASE_SLOTS.includes(late.keys.slotOf(key)));
  expect(retired.filter((key) => /\}:(lock|limit|run|expiries):/.test(key))).toEqual([]);
  expect(stored.filter((key) => key.endsWith(':copied'))).toEqual([]);
  const count = late.keys.keyIn(late.keys.slotFor('user-500'), 'limit:quota*:user-500');
  const { client } = (await cluster.shardOf(late.keys.slotFor('user-500'))).primary;
  expect(await client.pttl((await client.keys(count))[0])).toBeGreaterThan(0);
});

test('a fence never falls, even one that is ahead of the clock', async () => {
  const { locks, keys, spreader } = await startUnaware();
  const slot = keys.slotFor('k');
  const mark = (Date.now() + 3_600_000) * 1000;
  await (await cluster.shardOf(slot)).primary.client.set(keys.keyIn(slot, 'fence'), mark);
  await spreader.begin();
  expect((await locks.acquire('k')).fence).toBeGreaterThan(mark);
});

test('an app that has not heard of it is sent to the new slots by Redis', async () => {
  const [aware, ...others] = await Promise.all([1, 2, 3, 4].map(() => startUnaware()));
  await aware.spreader.begin();
  await aware.limiter.consume(policy, 'ann');
  await aware.locks.acquire('k');
  await aware.once.run('paid', () => 1);
  expect((await others[0].limiter.consume(policy, 'ann')).remaining).toBe(policy.limit - 2);
  expect(await others[1].locks.tryAcquire('k')).toBeNull();
  expect(await others[2].once.run('paid', () => 2)).toEqual({ value: 1, replayed: true });
});

test('calls that are sent back keep their place before later ones', async () => {
  const { client, proxies } = await behindProxies(cluster);
  const [{ limiter, keys }, other] = [await startUnaware(client), await startUnaware()];
  await other.spreader.begin();
  for (const proxy of proxies) proxy.delayReplies(30);
  const calls = [limiter.consume(policy, 'ann')];
  await new Promise(setImmediate);
  calls.push(limiter.consume(policy, 'ann'));
  await new Promise(setImmediate);
  keys.advance('spreading');
  calls.push(limiter.consume(policy, 'ann'));
  const used = (await Promise.all(calls)).map(({ remaining }) => policy.limit - remaining);
  expect(used).toEqual([1, 2, 3]);
});

test('a batch whose reply is lost as its slot retires is not run again', async () => {
  const { client, proxyOf } = await behindProxies(cluster);
  const [{ limiter, keys }, other] = [await startUnaware(client), await startUnaware()];
  const proxy = proxyOf((await cluster.shardOf(keys.slotFor('ann'))).primary);
  await limiter.peek(policy, 'ann');
  proxy.delayReplies(800);
  const call = limiter.consume(policy, 'ann');
  await until(async () => (await other.limiter.peek(policy, 'ann')).remaining < policy.limit);
  await other.spreader.begin();
  proxy.delayReplies(0);
  proxy.reset();
  await call;
  expect((await limiter.peek(policy, 'ann')).remaining).toBe(policy.limit - 1);
});

test('a call whose keys do not arrive within its timeout fails, and never runs', async () => {
  const { limiter, spreader, app } = await startUnaware(undefined, 500);
  await spreader.begin();
  const { carrier } = spreader;
  const [carry, resume] = [carrier.carry.bind(carrier), gate()];
  carrier.carry = (...args) => resume.then(() => carry(...args));
  expect((await failureOf(limiter.consume(policy, 'ann'))).outcome).toBe('not-run');
  resume.open();
  expect((await limiter.peek(policy, 'ann')).remaining).toBe(policy.limit);
  await until(() => app.get(ConnectionManager).pending === 0);
});

test('the lists find what has been carried over, and what has not', async () => {
  const { limiter, locks, spreader } = await startUnaware();
  for (const name of ['ann', 'bob']) {
    await limiter.block(policy, name, '1h');
    await locks.acquire(name, { lease: '1m' });
  }
  await spreader.begin();
  await Promise.all([limiter.peek(policy, 'ann'), locks.inspect('ann')]);
  const [limited, held] = [await collect(limiter.limited()), await collect(locks.list())];
  expect(new Set(limited.map(({ subject }) => subject))).toEqual(new Set(['ann', 'bob']));
  expect(limited).toHaveLength(2);
  expect(new Set(held.map(({ key }) => key))).toEqual(new Set(['ann', 'bob']));
});

test.each([
  ['before', true],
  ['during', false],
])('a list misses no row whose key moves, if spreading begins %s it', async (_, before) => {
  // Keys then move from the primary that is scanned last to the one that is scanned first.
  const { primary: first } = await cluster.shardOf(BASE_SLOTS[0]);
  for (const slot of childrenOf(BASE_SLOTS[15]))
    if ((await cluster.shardOf(slot)).primary !== first) await cluster.moveSlot(slot, first);
  const [lister, mover] = [await startUnaware(), await startUnaware()];
  const subjects = namesOf(200, 'user-');
  await Promise.all(subjects.map((subject) => mover.limiter.block(policy, subject, '1h')));
  if (before) await lister.spreader.begin();
  let page = await lister.limiter.limitedPage({});
  const rows = [...page.items];
  await mover.spreader.begin();
  await mover.spreader.proceed();
  if (before) lister.keys.advance(2);
  while (page.cursor) {
    page = await lister.limiter.limitedPage({}, page.cursor);
    rows.push(...page.items);
  }
  expect(new Set(rows.map(({ subject }) => subject))).toEqual(new Set(subjects));
  if (before) expect(rows).toHaveLength(subjects.length);
});

test('every app logs the beginning and the end, whoever spreads', async () => {
  const lines = [];
  const [{ spreader }, operator] = [await start(), await startUnaware()];
  spreader['logger'].log = (line) => lines.push(line);
  await operator.spreader.begin();
  await operator.spreader.proceed();
  await until(() => lines.length > 1);
  expect(lines).toEqual([expect.stringMatching(/^Spreading/), expect.stringMatching(/now spread/)]);
});

test('keys that are too large for one step are carried in several', async () => {
  const { keys, spreader } = await startUnaware();
  const names = namesOf(3, 'run:k#');
  const client = clusterClient(cluster);
  onCleanup(() => client.disconnect());
  const keysNow = () => names.map((name) => keys.keyIn(keys.slotFor('k'), name));
  const values = ['a', 'b', 'c'].map((letter) => letter.repeat(600_000));
  await Promise.all(keysNow().map((key, i) => client.set(key, values[i])));
  await spreader.begin();
  expect(await spreader.carrier.carry(keys.slotFor('k'), names)).toEqual(names);
  expect(await client.mget(keysNow())).toEqual(values);
});

test('a copy that arrives late brings back no lock that has been released', async () => {
  const [a, slow] = [await startUnaware(), await startUnaware()];
  const lock = await a.locks.acquire('k');
  await a.spreader.begin();
  const { carrier } = slow.spreader;
  const [exported, resume] = [gate(), gate()];
  const run = carrier['run'].bind(carrier);
  carrier['run'] = async (slot, args, ...rest) => {
    if (args[0] === 'import') await (exported.open(), resume);
    return run(slot, args, ...rest);
  };
  const late = carrier.carry(a.keys.slotFor('k'), ['lock:k']);
  await exported;
  expect(await lock.release()).toBe(true);
  resume.open();
  await late;
  expect((await a.locks.inspect('k')).holders).toBe(0);
});

test('a slot that is moving to another node is emptied only after that, and calls go on', async () => {
  const { limiter, keys, spreader } = await startUnaware();
  const subjects = namesOf(400, 'user-');
  await Promise.all(subjects.map((subject) => limiter.consume(policy, subject)));
  const move = await openMove(cluster, keys.slotFor('user-0'));
  await move.step(10);
  await spreader.begin();
  expect(await spreader.proceed()).toBe(1);
  expect((await limiter.peek(policy, 'user-0')).remaining).toBe(policy.limit - 1);
  await move.finish();
  await until(async () => (await spreader.proceed()) === 0);
  const counts = await Promise.all(subjects.map((subject) => limiter.peek(policy, subject)));
  expect(new Set(counts.map(({ remaining }) => remaining))).toEqual(new Set([policy.limit - 1]));
});
