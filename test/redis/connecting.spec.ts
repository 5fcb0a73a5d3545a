import { inspect } from 'node:util';
import { jest } from '@jest/globals';
import { Cluster, Redis } from 'ioredis';
import { Redis as Redis5 } from 'ioredis5';
import { ConfigurationError } from 'nestjs-interlock';
import { ConnectionManager } from '../../lib/redis/connection-manager.js';
import { reconnectDelay } from '../../lib/redis/connection/backoff.js';
import { connectTo, startProxy, startRedis } from '../support/servers.js';
import { startCluster, startReplicated } from '../support/topologies.js';
import { failureOf, sleep, until } from '../support/waiting.js';
import { running } from '../topology/support.js';
import { increment, servicesOn, times } from './support.js';

const works = (call) =>
  until(() =>
    call().then(
      () => true,
      () => false,
    ),
  );

test('a connection whose SELECT failed is never used', async () => {
  const server = await startRedis([], { db: 2 });
  const { consume, locks, scripts } = await servicesOn(`${server.url}/2`, { timeout: 300 });
  const useAll = () =>
    Promise.all([
      consume(),
      locks.withLock('k', async () => {}),
      scripts.run(increment, { keys: ['n'] }),
    ]);
  await useAll();
  // As when Redis is BUSY at the SELECT, and free for what follows it.
  await server.client.acl('SETUSER', 'default', '-select');
  await server.client.client('KILL', 'TYPE', 'normal', 'SKIPME', 'yes');
  await until(async () => /Redis refused the "db"/.test((await failureOf(useAll())).detail));
  await server.client.acl('SETUSER', 'default', '+select');
  await works(useAll);
  expect((await server.client.info('keyspace')).match(/^db\d+/gm)).toEqual(['db2']);
});

test('a replica is never used, even one that takes writes', async () => {
  const { servers } = await running(startReplicated({ config: ['replica-read-only no'] }));
  const { consume, lines } = await servicesOn(servers[1].url, { timeout: 300 });
  expect((await failureOf(consume())).outcome).toBe('not-run');
  expect(lines.join()).toMatch(/unreachable.*replica/);
  await servers[1].client.replicaof('NO', 'ONE');
  await works(consume);
});

test.each([
  [{ db: Number(undefined) }, /"redis.db" must be a whole number/],
  [{ port: Number(undefined) }, /"redis.port" must be a whole number/],
  ['redis://127.0.0.1:1/main', /"redis.db"/],
  [{ socket: { host: '127.0.0.1', port: 1 } }, /takes \{ host, port, tls \}, not \{ socket \}/],
  [{ port: 1, database: 2 }, /takes \{ db \}/],
  [{ duplicate() {} }, /a client of ioredis/],
  ['redis://:100%secret@127.0.0.1:1', /bare "%"/],
])('%j fails the boot, and says why', async (redis, why) => {
  const error = await failureOf(servicesOn(redis));
  expect(error).toBeInstanceOf(ConfigurationError);
  expect(error.message).toMatch(why);
  expect(error.detail).not.toContain('secret');
});

test('an ioredis that is not built as assumed fails the boot', async () => {
  const client = Object.assign(new Redis({ port: 1, lazyConnect: true }), {
    commandQueue: undefined,
  });
  expect((await failureOf(servicesOn(client))).message).toMatch(/This ioredis is not built as/);
});

test('ioredis 5 comes back from sockets that closed while it greeted them', async () => {
  const proxy = await startProxy(await startRedis());
  proxy.refuse();
  const client = new Redis5(proxy.url, { lazyConnect: true, connectionName: 'shop' });
  const { consume } = await servicesOn(client, { timeout: 300 });
  await until(() => proxy.accepted > 6);
  proxy.heal();
  await works(consume);
});

describe('a connection that has gone silent', () => {
  async function setUp(config = []) {
    const server = await startRedis(config);
    const proxy = await startProxy(server);
    return { server, proxy, ...(await servicesOn(proxy.url)) };
  }

  test('is replaced in time for the call to be sent again', async () => {
    const { proxy, consume, locks, scripts, transactions, lines } = await setUp();
    const useAll = () =>
      Promise.all([
        scripts.run(increment, { keys: ['n'] }),
        transactions.multi((tx) => tx.incr('m')),
        consume().then(({ remaining }) => remaining),
        locks.withLock('k', async () => 'held'),
      ]);
    await useAll();
    // Idle, as a connection is before a NAT drops it.
    await sleep(1100);
    proxy.silence(/./);
    expect(await useAll()).toEqual([2, [2], 999_998, 'held']);
    expect(lines.join()).not.toMatch(/unreachable/);
  });

  test('is kept if its server was only slow', async () => {
    const { server, proxy, consume } = await setUp();
    await consume();
    const clients = async () => ((await server.client.client('LIST')) as string).match(/^id=\d+/gm);
    const [before, accepted] = [await clients(), proxy.accepted];
    server.freeze();
    const decision = consume();
    await until(() => proxy.accepted > accepted);
    server.thaw();
    await decision;
    await until(async () => (await clients()).length === before.length);
    expect(await clients()).toEqual(before);
  });
});

describe('credentials', () => {
  test('a rotated password is refused ever more seldom, and works as soon as it is given', async () => {
    const server = await startRedis();
    const proxy = await startProxy(server);
    await server.client.acl('SETUSER', 'app', 'on', '>first', '+@all', '~*', '&*');
    let password = 'first';
    const credentials = async () => ({ username: 'app', password });
    const { consume, lines } = await servicesOn(proxy.url, { credentials, timeout: 300 });
    await server.client.acl('SETUSER', 'app', 'resetpass', '>second');
    const before = proxy.accepted;
    await server.client.client('KILL', 'USER', 'app');
    // The rate of attempts is under test, so a fixed time has to pass.
    await sleep(1000);
    // Two connections, each of which tries at most seven times in its first second.
    expect(proxy.accepted - before).toBeLessThanOrEqual(16);
    await until(() => /unreachable \(WRONGPASS/.test(lines.join()));
    password = 'second';
    await works(consume);
  });

  test('a refused password is nowhere in the error that a call gets', async () => {
    const { client, port } = await startRedis();
    await client.acl('SETUSER', 'app', 'on', '>hunter2', '+@all', '~*', '&*');
    const login = { port, username: 'app', password: 'hunter2' };
    const { consume } = await servicesOn(login, { timeout: 300 });
    await client.acl('SETUSER', 'app', 'resetpass', '>another');
    await client.client('KILL', 'USER', 'app');
    const refusal = () => failureOf(consume()).then((e) => /WRONGPASS/.test(e.detail) && e);
    expect(inspect(await until(refusal), { depth: null })).not.toContain('hunter2');
  });

  test('a function that fails is an outage with its cause, and no login as the default user', async () => {
    const server = await startRedis();
    await server.client.acl('SETUSER', 'app', 'on', '>secret', '+@all', '~*', '&*');
    let broken = true;
    const credentials = async () => {
      if (broken) throw new Error('the token service is down');
      return { username: 'app', password: 'secret' };
    };
    const { consume, client, lines } = await servicesOn(server.url, { credentials, timeout: 300 });
    expect(lines.join()).toMatch(/"credentials" failed: the token service is down/);
    await Promise.all([failureOf(consume()), failureOf(client.set('k', 1))]);
    expect(await server.client.dbsize()).toBe(0);
    broken = false;
    await works(consume);
    await works(() => client.ping());
    expect(await client.acl('WHOAMI')).toBe('app');
  });

  test.each([['secret'], [() => 'secret'], [() => ({ username: 'app' })]])(
    '%p fails the boot',
    async (credentials) => {
      const error = await failureOf(servicesOn((await startRedis()).url, { credentials }));
      expect(error).toBeInstanceOf(ConfigurationError);
      expect(error.message).toContain('"credentials" must');
    },
  );
});

test('the first reconnect is immediate, and later ones spread out below a cap', () => {
  expect(reconnectDelay(1)).toBe(0);
  const delays = (refused) => times(50, () => reconnectDelay(2000, refused));
  expect(new Set(delays(false)).size).toBeGreaterThan(10);
  expect(Math.max(...delays(false))).toBeLessThanOrEqual(400);
  expect(Math.min(...delays(true))).toBeGreaterThanOrEqual(2500);
});

test('a Cluster is found through one seed of two, and with credentials that are rotated', async () => {
  const { servers, nodes } = await running(startCluster({ primaries: 1 }));
  const [{ client: admin, port }] = servers;
  await admin.config('SET', 'cluster-announce-ip', '127.0.0.1');
  let password;
  const rotate = (next) =>
    admin.acl('SETUSER', 'app', 'reset', 'on', `>${(password = next)}`, '+@all', '~*', '&*');
  await rotate('first');
  await admin.acl('SETUSER', 'default', '-cluster');
  // Stands for DNS. A name that it refuses is tried as it is, so this one is on loopback too.
  const dnsLookup = (name, callback) =>
    name === 'seed' ? callback(null, nodes[0].host) : callback(new Error('ENOTFOUND'));
  const seeds = [
    { host: 'localhost', port: 1 },
    { host: 'seed', port },
  ];
  const credentials = () => ({ username: 'app', password });
  const { consume, client } = await servicesOn(
    new Cluster(seeds, { lazyConnect: true, dnsLookup }),
    { credentials },
  );
  await Promise.all([consume(), client.set('k', 1)]);
  await rotate('second');
  await admin.client('KILL', 'USER', 'app');
  await Promise.all([works(consume), works(() => client.get('k'))]);
});

test('closing ends the wait for a first connection, which would keep the process alive', async () => {
  const server = await startRedis();
  const { app } = await servicesOn(server.url, { timeout: '1m' });
  const manager = app.get(ConnectionManager);
  const connecting = manager.connect(manager.openGroup());
  await manager.close();
  expect(await connecting).toEqual([]);
});

test("a server that has no room for clients is logged in Redis's words", async () => {
  const server = await startRedis(['maxclients 2']);
  const other = connectTo(server);
  await Promise.all([server.client.ping(), other.ping()]);
  const { consume, lines } = await servicesOn(server.url, { timeout: 300 });
  expect(lines.join()).toMatch(/unreachable \(ERR max number of clients reached\)/);
  await server.client.config('SET', 'maxclients', 100);
  await works(consume);
});

test('calls work under fake timers, and after them', async () => {
  const { consume, scripts } = await servicesOn((await startRedis()).url);
  const useAll = () => Promise.all([consume(), scripts.run(increment, { keys: ['n'] })]);
  await useAll();
  jest.useFakeTimers();
  try {
    expect((await useAll())[1]).toBe(2);
  } finally {
    jest.useRealTimers();
  }
  expect((await useAll())[1]).toBe(3);
});
