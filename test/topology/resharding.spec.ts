import { readFileSync } from 'node:fs';
import {
  defineScript,
  OnceService,
  RateLimitService,
  REDIS_CLIENT,
  ScriptService,
} from 'nestjs-interlock';
import { queueLength } from '../lock/support.js';
import { recordingLogger } from '../support/app.js';
import { onCleanup } from '../support/cleanup.js';
import { callsOf } from '../support/servers.js';
import { startCluster } from '../support/topologies.js';
import { failureOf, gate, until } from '../support/waiting.js';
import { useLimits, useLocks, useScripts } from './features.js';
import {
  addEmptyPrimary,
  behindProxies,
  forgetReceipts,
  keepBusy,
  neighbours,
  openMove,
} from './moving-slots.js';
import { appOn, clusterClient, running } from './support.js';

let cluster;
beforeAll(async () => {
  cluster = await running(startCluster());
});
beforeEach(() => onAll((client) => client.flushall()));

const onAll = (command) => Promise.all(cluster.servers.map(({ client }) => command(client)));
const onCluster = (redisOptions = {}, options = {}, setup = {}) =>
  appOn(clusterClient(cluster, { redisOptions }), options, setup);
const policy = { name: 'quota', limit: 1_000_000, window: '300d', algorithm: 'fixed-window' };
const increment = defineScript({ name: 'increment', lua: "return redis.call('INCR', KEYS[1])" });

test('every kind of lock, limit and script works while a migration stays unfinished', async () => {
  const { app, keys } = await onCluster({ keyPrefix: '{all}:' });
  const move = await openMove(cluster, keys.slotFor('any'));
  await Promise.all([useLocks(app), useLimits(app)]);
  await useScripts(app);
  expect(await callsOf(move.target.client, 'asking')).toBeGreaterThan(0);
});

test('calls, holders and counts are not disturbed by a move to a new node', async () => {
  const target = await addEmptyPrimary(cluster);
  const apps = [await onCluster(), await onCluster()];
  const [{ locks, keys }, { locks: rival }] = apps;
  const names = neighbours(keys, 'k', 200);
  const held = await Promise.all(names.slice(3, 23).map((name) => locks.acquire(name)));
  const load = keepBusy(apps, names.slice(0, 3), names, policy);
  await load.progress(500);
  const move = await openMove(cluster, keys.slotFor('k'), target);
  for (let i = 0; i < 5; i++) await Promise.all([move.step(20), load.progress(100)]);
  for (const name of names.slice(3, 23)) expect(await rival.tryAcquire(name)).toBeNull();
  await Promise.all(held.map((lock) => lock.extend('1m')));
  await move.finish();
  await load.progress(200);
  expect(await load.stop()).toEqual([]);
  expect(await Promise.all(held.map((lock) => lock.release()))).not.toContain(false);
});

test('a lock whose keys are on both nodes keeps its holders, its queue and its fences', async () => {
  const [{ locks, keys }, { locks: rival }] = [await onCluster(), await onCluster()];
  const shares = await Promise.all([1, 2].map(() => locks.acquire('k', { permits: 2 })));
  const order = [];
  const waiters = [];
  for (const turn of [1, 2, 3]) {
    const work = ({ fence }) => void order.push([turn, fence > shares[1].fence]);
    waiters.push(rival.withLock('k', work, { permits: 2, weight: 2, wait: '20s' }));
    await queueLength(locks, 'k', turn);
  }
  const slot = keys.slotFor('k');
  const { source, target } = await openMove(cluster, slot);
  await source.client.migrate(
    target.host,
    target.port,
    keys.keyIn(slot, 'lock:k#holders'),
    0,
    5000,
  );
  expect(await Promise.all(shares.map((share) => share.release()))).toEqual([true, true]);
  await Promise.all(waiters);
  expect(order).toEqual([1, 2, 3].map((turn) => [turn, true]));
});

test.each(['migrate', 'eval'])('a call runs once if the reply to its %s is lost', async (lost) => {
  const { client, proxies } = await behindProxies(cluster);
  const { app, keys } = await appOn(client);
  const limiter = app.get(RateLimitService);
  const [first, second] = neighbours(keys, 'k', 2);
  for (const subject of [first, second]) await limiter.consume(policy, subject);
  const { source, target } = await openMove(cluster, keys.slotFor('k'));
  await forgetReceipts(source);
  await limiter.consume(policy, first);
  const proxy = proxies[cluster.servers.indexOf(lost === 'migrate' ? source : target)];
  void proxy.dropNextReply(new RegExp(`${lost}[^]*quota`, 'i'));
  expect((await limiter.consume(policy, second)).remaining).toBe(policy.limit - 2);
  expect(proxy.dropped).toBe(1);
});

test('a call whose reply was lost before the move finds its receipt after it', async () => {
  const { client, proxies } = await behindProxies(cluster);
  const { app, keys } = await appOn(client, { timeout: '10s' });
  const run = () => app.get(ScriptService).run(increment, { keys: ['k'] });
  await run();
  const { primary } = await cluster.shardOf(keys.slotOf('k'));
  const proxy = proxies[cluster.servers.indexOf(primary)];
  const dropped = proxy.dropNextReply(/evalsha[^]*\r\nk\r\n/i).then(() => proxy.refuse());
  const second = run();
  await dropped;
  await openMove(cluster, keys.slotOf('k'));
  proxy.heal();
  expect([await second, await run()]).toEqual([2, 3]);
});

test('a copy that a timed-out MIGRATE left on the target gives way to the real key', async () => {
  const { app, keys } = await onCluster();
  const run = () => app.get(ScriptService).run(increment, { keys: ['k'] });
  await run();
  const { source, target } = await openMove(cluster, keys.slotOf('k'));
  await source.client.migrate(target.host, target.port, 'k', 0, 5000, 'COPY');
  await source.client.incr('k');
  expect(await run()).toBe(3);
});

test.each([
  ['a key that it does not declare', "tonumber(redis.pcall('GET', '{s}:undeclared'))", 7],
  ['two keys in one command', "redis.call('COPY', KEYS[1], KEYS[2])", 1],
])('a script that uses %s waits for the end of the move', async (_, expression, expected) => {
  const { app, keys } = await onCluster({}, { timeout: '10s' });
  const scripts = app.get(ScriptService);
  const lua = `local n = redis.call('INCR', KEYS[1]) return { n, ARGV[1] == '' or ${expression} }`;
  const script = defineScript({ name: 'strays', lua });
  const run = (arg) => scripts.run(script, { keys: ['{s}:count', '{s}:copy'], args: [arg] });
  await app.get(REDIS_CLIENT).set('{s}:undeclared', 7);
  const move = await openMove(cluster, keys.slotOf('{s}'));
  await move.target.client.config('RESETSTAT');
  const [before, straying, after] = [run(''), run('x'), run('')];
  expect(await before).toEqual([1, 1]);
  await until(async () => /errorstat_TRYAGAIN/.test(await move.target.client.info('errorstats')));
  await move.finish();
  expect([await straying, await after]).toEqual([
    [2, expected],
    [3, 1],
  ]);
});

test('work that was done once, or is being done, is not done again in a moving slot', async () => {
  const [{ app, keys }, { app: other }] = [
    await onCluster({ keyPrefix: '{all}:' }),
    await onCluster({ keyPrefix: '{all}:' }),
  ];
  const [once, rival] = [app.get(OnceService), other.get(OnceService)];
  await once.run('done', () => 'first');
  const [started, ending] = [gate(), gate()];
  const running = once.run('running', () => (started.open(), ending.then(() => 'first')));
  await started;
  await openMove(cluster, keys.slotFor('any'));
  const again = (key) => rival.run(key, () => 'second', { wait: '10s' });
  const repeats = [again('done'), again('running')];
  expect((await again('new')).value).toBe('second');
  ending.open();
  const values = (await Promise.all([running, ...repeats])).map(({ value }) => value);
  expect(values).toEqual(['first', 'first', 'first']);
});

test('limited subjects are listed from both nodes of a moving slot', async () => {
  const { app, keys } = await onCluster();
  const limiter = app.get(RateLimitService);
  const subjects = neighbours(keys, 'k', 10);
  await Promise.all(subjects.map((subject) => limiter.consume({ ...policy, limit: 1 }, subject)));
  const { primary: source } = await cluster.shardOf(keys.slotFor('k'));
  const target = cluster.servers.slice(0, 3).find((server) => server !== source);
  await (await openMove(cluster, keys.slotFor('k'), target)).step(8);
  const listed = new Set();
  for await (const { subject } of limiter.limited()) listed.add(subject);
  expect(listed).toEqual(new Set(subjects));
});

test('expired locks are swept from a slot that is moving', async () => {
  const { locks, keys } = await onCluster();
  await locks.acquire('k', { lease: 200, renew: false });
  await openMove(cluster, keys.slotFor('k'));
  await until(async () => (await onAll((client) => client.keys('*:lock:k'))).flat().length === 0);
});

test('a move that is called off is logged, and what it stranded is back once it is finished', async () => {
  const logger = recordingLogger();
  const { app, keys } = await onCluster({}, {}, { logger });
  const limiter = app.get(RateLimitService);
  const [stranded, other] = neighbours(keys, 'k', 2);
  const slot = keys.slotFor('k');
  const { source, target } = await cluster.beginMove(slot);
  await limiter.consume(policy, stranded);
  for (const { client } of [source, target]) await client.cluster('SETSLOT', slot, 'STABLE');
  await limiter.consume(policy, other);
  expect(logger.lines.filter((line) => line.includes(`slot ${slot} was called off`))).toHaveLength(
    1,
  );

  const { finish } = await openMove(cluster, slot, target);
  // What `redis-cli --cluster-replace` does.
  const left = await source.client.cluster('GETKEYSINSLOT', slot, 100);
  await source.client.migrate(target.host, target.port, '', 0, 5000, 'REPLACE', 'KEYS', ...left);
  await finish();
  expect((await limiter.peek(policy, stranded)).remaining).toBe(policy.limit - 1);
});

describe('with the documented ACL user', () => {
  const user = { username: 'app', password: 'secret' };
  const page = readFileSync(new URL('../../docs/deployment.md', import.meta.url), 'utf8');
  const blocks = Array.from(page.matchAll(/^ACL SETUSER app ([^`]+)/gm), ([, words]) => words);
  const [basic, forResharding] = [blocks[0], blocks.at(-1)];
  const allow = (...rules) =>
    onAll((client) => client.acl('SETUSER', 'app', ...rules.join(' ').trim().split(/\s+/)));

  test('keys are sent ahead under its login, where the nodes ask for one', async () => {
    await allow(basic, forResharding);
    const { app, keys } = await onCluster(user);
    const consume = () => app.get(RateLimitService).consume(policy, 'k');
    await consume();
    const { source, target } = await openMove(cluster, keys.slotFor('k'));
    await forgetReceipts(source);
    await target.client.config('SET', 'requirepass', 'admin');
    // Also ends the socket that the source keeps for MIGRATE.
    const dropSockets = async () => {
      await target.client.client('KILL', 'USER', 'default');
      await target.client.client('KILL', 'USER', 'app');
    };
    await dropSockets();
    onCleanup(() => target.client.config('SET', 'requirepass', '').then(dropSockets));
    expect((await consume()).remaining).toBe(policy.limit - 2);
    expect(await source.client.keys('*quota*')).toEqual([]);
  });

  test('without MIGRATE its calls wait, and the log says what to allow', async () => {
    await allow(basic);
    const logger = recordingLogger();
    const { app, keys } = await onCluster(user, { timeout: 600 }, { logger });
    const limiter = app.get(RateLimitService);
    const other = ['a', 'b', 'c'].find((name) => keys.slotFor(name) !== keys.slotFor('k'));
    const move = await openMove(cluster, keys.slotFor('k'));
    const error = await failureOf(limiter.consume(policy, 'k'));
    expect([error.outcome, error.detail]).toEqual([
      'not-run',
      expect.stringMatching(/ASK|TRYAGAIN/),
    ]);
    await limiter.consume(policy, other);
    expect(logger.lines.filter((line) => /restore-asking/.test(line))).toHaveLength(1);
    await move.finish();
    expect((await limiter.consume(policy, 'k')).remaining).toBe(policy.limit - 1);
  });
});
