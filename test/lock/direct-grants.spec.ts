import { LockLostError } from 'nestjs-interlock';
import { onCleanup } from '../support/cleanup.js';
import { connectTo, startProxy } from '../support/servers.js';
import { startReplicated } from '../support/topologies.js';
import { sleep, until } from '../support/waiting.js';
import { locksOn, queueLength, twoApps } from './support.js';

const t = twoApps();

/** Puts a call of `locks` in the queue behind `rival`, and gives its token. */
async function queue(locks, work, options = {}, { rival, redis } = t) {
  const held = await rival.acquire('k');
  const call = locks.withLock('k', work, options);
  await queueLength(locks, 'k', 1);
  const [token] = await redis.zrange('interlock:lock:k#queue', '0', '0');
  const run = async () => (await Promise.all([call, held.release()]))[0];
  return { held, token, run, asksDirectly: /d\.[^.]+$/.test(token) };
}

/** Holds the lock briefly after a wait, until `locks` asks for direct grants. */
const warmUp = (locks) =>
  until(async () => {
    const { run, asksDirectly } = await queue(locks, () => {});
    await run();
    return asksDirectly;
  });

/** Tells whether a fence came with a message. */
async function spy() {
  const client = connectTo(t.server);
  const messages: string[] = [];
  await client.on('pmessage', (_, __, text) => messages.push(text)).psubscribe('interlock:wake:*');
  return async (fence) => {
    await client.ping();
    return messages.some((text) => text.includes(`:${fence}:`));
  };
}

test('the next holder of a briefly held lock starts on the message, and then gets its whole lease', async () => {
  const wasSent = await spy();
  await until(async () => {
    await warmUp(t.locks);
    const { held, run } = await queue(t.locks, async ({ fence }) => {
      await until(async () => (await t.rival.inspect('k')).ttlMs > 20_000);
      return [fence, (await t.rival.inspect('k')).fence];
    });
    const [fence, stored] = await run();
    expect(fence).toBeGreaterThan(held.fence);
    expect(stored).toBe(fence);
    return wasSent(fence);
  });
});

test('one that is cut off at its start is signalled first, and blocks the lock for 2 s at most', async () => {
  const wasSent = await spy();
  await until(async () => {
    await t.redis.del('interlock:lock:k');
    const proxy = await startProxy(t.server);
    const locks = await locksOn(proxy, { shutdownGrace: 0 });
    await warmUp(locks);
    let direct = false;
    let signalled = false;
    const { run } = await queue(locks, async (lock) => {
      proxy.blackHole();
      lock.signal.addEventListener('abort', () => (signalled = true));
      // A heartbeat that was under way has claimed the lock.
      if (!(direct = await wasSent(lock.fence))) return proxy.refuse();
      expect((await t.rival.inspect('k')).ttlMs).toBeLessThanOrEqual(2000);
      await t.rival.withLock('k', ({ fence }) => {
        expect(signalled).toBe(true);
        expect(fence).toBeGreaterThan(lock.fence);
      });
      proxy.refuse();
    });
    const error = await run().catch((failure) => failure);
    if (!direct) return false;
    expect(error).toBeInstanceOf(LockLostError);
    expect(error.cause).toBeUndefined();
    return true;
  });
});

test('a message that is older than the last heartbeat grants nothing', async () => {
  await warmUp(t.locks);
  let started = false;
  const { held, token, run } = await queue(t.locks, () => (started = true));
  const channel = `interlock:wake:${token.slice(-12)}`;
  const mark = await t.redis.get('interlock:fence');
  const before = await t.redis.getBuffer('interlock:lock:k');
  expect(await t.redis.publish(channel, `${token}:${mark}:2000`)).toBe(1);
  await until(async () => !before.equals(await t.redis.getBuffer('interlock:lock:k')));
  expect(await t.locks.inspect('k')).toMatchObject({ fence: held.fence, waiting: 1 });
  expect(started).toBe(false);
  await run();
});

test.each([{ lease: 900 }, { lease: 900, renew: false }])(
  'a lease that is shorter than a reservation is not stretched: %o',
  async (options) => {
    await warmUp(t.locks);
    const { run } = await queue(t.locks, () => t.locks.inspect('k'), options);
    expect((await run()).ttlMs).toBeLessThanOrEqual(900);
  },
);

test('after a long hold, the next waiter claims the lock first', async () => {
  await warmUp(t.locks);
  await (await queue(t.locks, () => sleep(120))).run();
  const { run, asksDirectly } = await queue(t.locks, () => {});
  expect(asksDirectly).toBe(false);
  await run();
});

test('where a replica must acknowledge a grant, every waiter claims its lock', async () => {
  const group = await startReplicated();
  onCleanup(() => group.stop());
  const [primary] = group.servers;
  const locks = await locksOn(primary);
  const other = { rival: await locksOn(primary), redis: primary.client } as typeof t;
  const asks = async (options) => {
    const { run, asksDirectly } = await queue(locks, () => {}, options, other);
    await run();
    return asksDirectly;
  };
  await until(() => asks({ replicas: 0 }));
  expect([await asks({}), await asks({ replicas: 1 })]).toEqual([false, false]);
});
