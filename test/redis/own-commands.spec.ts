import { Cluster } from 'ioredis';
import { RedisUnavailableError } from 'nestjs-interlock';
import { startProxy, startRedis } from '../support/servers.js';
import { startCluster } from '../support/topologies.js';
import { failureOf, sleep, until } from '../support/waiting.js';
import { running } from '../topology/support.js';
import { servicesOn } from './support.js';

async function setUp(settings = {}, timeout = 400) {
  const server = await startRedis();
  const proxy = await startProxy(server);
  const services = await servicesOn({ port: proxy.port, ...settings }, { timeout });
  await services.client.ping();
  return { ...services, redis: server.client, proxy };
}

const reconnected = (client) => until(() => client.ping().catch(() => false));

describe('the client of @InjectRedis()', () => {
  test('fails a command whose reply is lost, and does not send it again', async () => {
    const { client, redis, proxy } = await setUp();
    void proxy.dropNextReply(/incr/i);
    expect(await failureOf(client.incr('n'))).toMatchObject({ outcome: 'unknown' });
    await reconnected(client);
    expect(await redis.get('n')).toBe('1');
  });

  test('does the same on a Cluster', async () => {
    const { servers } = await running(startCluster({ primaries: 1 }));
    const proxy = await startProxy(servers[0]);
    const address = { host: proxy.host, port: proxy.port };
    const natMap = { [`127.0.0.1:${servers[0].port}`]: address };
    await servers[0].client.config('SET', 'cluster-announce-ip', '127.0.0.1');
    const { client } = await servicesOn(new Cluster([address], { lazyConnect: true, natMap }));
    await client.get('n');
    void proxy.dropNextReply(/incr/i);
    await failureOf(client.incr('n'));
    expect(await until(() => client.get('n').catch(() => false))).toBe('1');
  });

  test('fails commands while Redis is away, and never runs them later', async () => {
    const { client, redis, proxy } = await setUp();
    proxy.refuse();
    await until(() => client.status !== 'ready');
    const queued = client.multi().incr('n').incr('n').exec();
    const [error] = await Promise.all([failureOf(client.incr('n')), failureOf(queued)]);
    expect(error).toBeInstanceOf(RedisUnavailableError);
    expect(error.outcome).toBe('not-run');
    proxy.heal();
    await reconnected(client);
    expect(await redis.get('n')).toBeNull();
  });

  test('is never used in database 0 after a SELECT that failed', async () => {
    const server = await startRedis([], { db: 2 });
    const { client } = await servicesOn(`${server.url}/2`, { timeout: 300 });
    await client.ping();
    // As when Redis is BUSY at the SELECT, and free for what follows it.
    await server.client.acl('SETUSER', 'default', '-select');
    await server.client.client('KILL', 'TYPE', 'normal', 'SKIPME', 'yes');
    await until(() => server.client.acl('LOG').then((log) => log.length > 0));
    await client.ping().catch(() => {});
    expect(await failureOf(client.incr('n'))).toMatchObject({ outcome: 'not-run' });
    await server.client.acl('SETUSER', 'default', '+select');
    await reconnected(client);
    expect(await client.incr('n')).toBe(1);
    expect((await server.client.info('keyspace')).match(/^db\d+/gm)).toEqual(['db2']);
  });

  test('leaves a primary that has been demoted, for the one that its address now names', async () => {
    const [old, promoted] = [await startRedis(), await startRedis()];
    const proxy = await startProxy(old);
    const { client } = await servicesOn(proxy.url);
    await client.ping();
    await old.client.replicaof(promoted.host, promoted.port);
    proxy.target = promoted;
    expect((await failureOf(client.incr('n'))).message).toMatch(/^READONLY/);
    await until(() => client.set('k', 'v').catch(() => false));
    expect(await promoted.client.get('k')).toBe('v');
  });

  test('replaces a silent connection', async () => {
    const { client, proxy } = await setUp();
    proxy.silence(/./);
    expect((await failureOf(client.get('n'))).outcome).toBe('unknown');
    await reconnected(client);
  });

  test('lets a blocking command wait past the timeout, and one that is behind it', async () => {
    const { client, redis } = await setUp();
    const replies = Promise.all([client.blpop('jobs', 0), client.llen('jobs')]);
    // Longer than the timeout, which must not end the command.
    await sleep(600);
    await redis.rpush('jobs', 'one');
    expect(await replies).toEqual([['jobs', 'one'], 0]);
  });

  test("resends and waits if the app's own settings say so", async () => {
    const { client, proxy } = await setUp({
      autoResendUnfulfilledCommands: true,
      maxRetriesPerRequest: null,
    });
    void proxy.dropNextReply(/incr/i);
    expect(await client.incr('n')).toBe(2);
    proxy.refuse();
    const reply = client.get('n');
    // Longer than the timeout, which must not end the command.
    await sleep(600);
    proxy.heal();
    expect(await reply).toBe('2');
  });
});

describe('a transaction', () => {
  test('gives exact numbers with stringNumbers', async () => {
    const { transactions, redis, consume } = await setUp({ stringNumbers: true }, 2000);
    await redis.set('n', '9007199254740992');
    expect(await transactions.multi((tx) => tx.incr('n'))).toEqual(['9007199254740993']);
    expect(await transactions.watch(['n'], (own) => own.exists('n'))).toBe('1');
    expect((await consume()).remaining).toBe(999_999);
  });

  test.each([
    ['timed out in a blocking read', (own) => own.blpop('jobs', 0)],
    [
      'left a blocking read behind',
      (own) => {
        own.blpop('jobs', 0).catch(() => {});
        throw new Error('gave up');
      },
    ],
  ])('works after one that %s', async (_, work) => {
    const { transactions, lines } = await setUp();
    await failureOf(transactions.watch(['n'], work));
    expect(await transactions.watch(['n'], (_own, tx) => tx.incr('n'))).toEqual([1]);
    expect(lines.join()).not.toMatch(/unreachable/);
  });
});
