// Imitations of hosted services, each made from a local server. No test reaches a real one.
import { ConfigurationError, defineScript, ScriptService } from 'nestjs-interlock';
import { ConnectionManager } from '../../lib/redis/connection-manager.js';
import { increment, policy, servicesOn } from '../redis/support.js';
import { onCleanup } from '../support/cleanup.js';
import { startProxy, startRedis } from '../support/servers.js';
import { startCluster, startReplicated } from '../support/topologies.js';
import { failureOf, until } from '../support/waiting.js';
import { useEverything, useLimits, useLocks, useScripts, useTransactions } from './features.js';
import { appOn, clusterClient, running } from './support.js';

const without = (...commands) => commands.map((name) => `rename-command ${name} ""`);

/** A primary with a replica, and the settings of a user who has these rights on it. */
async function userWith(...rights) {
  const [primary] = (await running(startReplicated())).servers;
  await primary.client.acl('SETUSER', 'app', 'on', '>secret', '~*', '+@all', ...rights);
  return { primary, redis: { port: primary.port, username: 'app', password: 'secret' } };
}

test('no WAIT and no functions, though there is a replica (ElastiCache Serverless)', async () => {
  const primary = await startRedis([...without('WAIT'), 'repl-diskless-sync no']);
  await startRedis([`replicaof ${primary.host} ${primary.port}`]);
  await until(async () => /state=online/.test(await primary.client.info('replication')));
  const proxy = await startProxy(primary);
  proxy.rewrite('maxmemory_policy', 'something_hidden');
  const { app } = await appOn(proxy.url);
  await Promise.all([useLocks, useLimits, useScripts, useTransactions].map((use) => use(app)));
});

describe('shards behind one endpoint (Redis Cloud and Enterprise, Azure Managed Redis)', () => {
  let server, proxy;
  beforeAll(async () => {
    [server] = (await running(startCluster({ primaries: 1 }))).servers;
    proxy = await startProxy(server);
    proxy.rewrite('cluster_enabled:1', 'cluster_enabled:0');
  });
  beforeEach(() => server.client.flushall());

  test('every feature works', async () => {
    const { app } = await appOn(proxy.url);
    await useEverything(app, server);
    const across = app.get(ScriptService).run(increment, { keys: ['a', 'b'] });
    expect((await failureOf(across)).code).toBe('CROSS_SLOT');
  });

  test('and does under the stock role, which has no INFO', async () => {
    await server.client.acl('SETUSER', 'app', 'on', '>secret', '~*', '&*', '+@all', '-@dangerous');
    await useEverything(
      (await appOn({ port: proxy.port, username: 'app', password: 'secret' })).app,
      server,
    );
  });

  test('an app that boots while it is away uses the same keys as one that did not', async () => {
    const early = await servicesOn(proxy.url);
    const held = await early.locks.acquire('k');
    proxy.refuse();
    const late = await servicesOn(proxy.url, { timeout: 1500 });
    const attempt = () => late.locks.tryAcquire('k').catch((error) => error.outcome);
    const first = attempt();
    proxy.heal();
    expect(['not-run', null, undefined]).toContain(await first);
    await until(async () => (await attempt()) !== 'not-run');
    expect(await late.locks.inspect('k')).toMatchObject({ held: true });
    expect(held.signal.aborted).toBe(false);
  });

  test('an app follows the keys when one that reaches the nodes themselves spreads them', async () => {
    await server.client.config('SET', 'cluster-announce-ip', server.host);
    const behind = await appOn(proxy.url, { timeout: '10s' });
    const direct = await appOn(
      clusterClient({ nodes: [{ host: server.host, port: server.port }] }),
    );
    const held = await behind.locks.acquire('k');
    const { spreader } = direct.app.get(ConnectionManager);
    await spreader.begin();
    await direct.locks.acquire('other');
    expect(await behind.locks.tryAcquire('other')).toBeNull();
    await until(() => behind.keys.format === 2, 20_000);
    expect(await direct.locks.tryAcquire('k')).toBeNull();
    expect(await held.release()).toBe(true);
  });
});

test('no INFO and no RESTORE (the stock roles of Redis Cloud and Azure)', async () => {
  const { primary, redis } = await userWith('&*', '-@dangerous');
  await useEverything((await appOn(redis)).app, primary);
});

test('no channels (a Redis 7 user made without &*)', async () => {
  const { primary, redis } = await userWith('resetchannels');
  await useEverything((await appOn(redis)).app, primary);
});

test('a password that expires (IAM, Entra)', async () => {
  const { primary } = await userWith('&*');
  let password = 'secret';
  const credentials = async () => ({ username: 'app', password });
  const { app, client } = await servicesOn(primary.url, { credentials });
  await primary.client.acl('SETUSER', 'default', '-@scripting', '-@transaction');
  await useEverything(app, primary);
  await primary.client.flushall();
  await primary.client.acl('SETUSER', 'app', 'resetpass', `>${(password = 'renewed')}`);
  await primary.client.client('KILL', 'USER', 'app');
  await until(() => client.ping().catch(() => false));
  await useEverything(app, primary);
});

test.each([
  ['with RESTORE', []],
  ['without it', without('RESTORE')],
])('only keys that are in KEYS (Dragonfly, Redis Cloud, Upstash), %s', async (_, config) => {
  const server = await startRedis(config);
  const monitor = await server.client.monitor();
  onCleanup(() => monitor.disconnect());
  const seen: { args: string[]; source: string }[] = [];
  monitor.on('monitor', (_time, args, source) => seen.push({ args, source }));
  const { app } = await appOn(server.url);
  await useEverything(app, server);
  await server.client.rpush('shop:large', ...Array.from({ length: 1500 }, String));
  const lua = "redis.call('DEL', KEYS[1]) return redis.error_reply('UNDO')";
  await failureOf(
    app.get(ScriptService).run(defineScript({ name: 'drop', lua }), { keys: ['shop:large'] }),
  );
  expect(await server.client.llen('shop:large')).toBe(1500);
  await server.client.echo('the end');
  await until(() => seen.some(({ args }) => args[1] === 'the end'));

  const isCall = ({ args }) => /^(eval|evalsha|fcall)$/i.test(args[0]);
  const undeclared = new Set();
  let [declared, checked] = [[], 0];
  for (const { args, source } of seen) {
    if (isCall({ args })) declared = args.slice(3, 3 + Number(args[2]));
    if (source !== 'lua' || /^publish$/i.test(args[0])) continue;
    // In a sorted set, a key's name is only a member.
    const named = /^z/i.test(args[0]) ? [args[1]] : args.slice(1);
    for (const key of named.filter((arg) => /^(interlock|shop):/.test(arg))) {
      checked++;
      if (!declared.includes(key)) undeclared.add(`${args[0]} ${key}`);
    }
  }
  expect([...undeclared]).toEqual([]);
  expect(checked).toBeGreaterThan(200);
});

describe('no COMMAND (Aiven)', () => {
  test('every feature works', async () => {
    const server = await startRedis(without('COMMAND'));
    await useEverything((await appOn(server.url)).app, server);
  });

  test('a write that has no handler is undone if its key is declared, and else refused', async () => {
    // Under another name, APPEND stands for a command that is newer than the package.
    const { url, client } = await startRedis([...without('COMMAND'), 'rename-command APPEND GLUE']);
    const { scripts } = await servicesOn(url);
    const lua = "redis.call('GLUE', 'k', 'new') return redis.error_reply('UNDO')";
    const glue = (keys) => failureOf(scripts.run(defineScript({ name: 'glue', lua }), { keys }));
    await client.set('k', 'old');
    expect((await glue(['k'])).reason).toMatch(/UNDO$/);
    expect((await glue([])).reason).toMatch(/GLUE cannot be rolled back.*no COMMAND/);
    expect(await client.get('k')).toBe('old');
  });
});

describe("a proxy's own errors (Envoy, Upstash)", () => {
  const ERRORS = [
    'ERR upstream failure',
    'no upstream host',
    'ERR max daily request limit exceeded',
  ];

  test.each([...ERRORS, 'ERR a word that nobody has seen'])(
    '"%s" is unavailable, with an unknown outcome',
    async (words) => {
      const server = await startRedis();
      const proxy = await startProxy(server);
      const { app, scripts, limiter } = await servicesOn(proxy.url);
      const run = () => scripts.run(increment, { keys: ['n'] });
      await run();
      void proxy.replaceNextReply(words);
      const error = await failureOf(run());
      expect(error).toMatchObject({ code: 'REDIS_UNAVAILABLE', outcome: 'unknown' });
      expect([error.detail.includes(words), await server.client.get('n')]).toEqual([true, '2']);
      void proxy.replaceNextReply(words);
      const lenient: any = { ...policy, onUnavailable: 'allow' };
      expect((await limiter.consume(lenient, 's')).allowed).toBe(true);
      if (words === ERRORS[0]) await useEverything(app, server);
    },
  );

  test('in place of a transaction', async () => {
    const proxy = await startProxy(await startRedis());
    const { transactions } = await servicesOn(proxy.url);
    const add = () => transactions.multi((tx) => tx.incr('n'), { replicas: 0 });
    await add();
    void proxy.replaceNextReply(ERRORS[0], /exec/i, /\*1\r\n:2\r\n/);
    expect(await failureOf(add())).toMatchObject({ code: 'REDIS_UNAVAILABLE', outcome: 'unknown' });
  });
});

describe('where no safe way exists, the boot names the cause', () => {
  async function expectRefused(redis, why) {
    const error = await failureOf(appOn(redis));
    expect(error).toBeInstanceOf(ConfigurationError);
    expect(error.message).toMatch(why);
  }

  test('no TIME (twemproxy)', async () =>
    expectRefused((await startRedis(without('TIME'))).url, /refused TIME/));

  test('no scripts', async () =>
    expectRefused((await userWith('-@scripting')).redis, /refused EVALSHA/));

  test('Active-Active', async () => {
    const proxy = await startProxy(await startRedis());
    proxy.rewrite('total_connections_received', 'crdt_config_version:1\r\nabc');
    await expectRefused(proxy.url, /Active-Active/);
  });
});
