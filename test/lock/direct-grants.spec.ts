import { LockLostError } from 'nestjs-interlock';
import { onCleanup } from '../support/cleanup.js';
import { startProcess } from '../support/processes.js';
import { connectTo, startProxy } from '../support/servers.js';
import { startReplicated } from '../support/topologies.js';
import { sleep, until } from '../support/waiting.js';
import { locksOn, queueLength, twoApps } from './support.js';

const t = twoApps();
const DIRECT_TOKEN = /d\d+\.[^.]+$/;

/** Puts a call of `locks` in the queue behind `rival`, and gives its token. */
async function queue(locks, work, options = {}, { rival, redis } = t) {
  const held = await rival.acquire('k');
  const call = locks.withLock('k', work, options);
  await queueLength(locks, 'k', 1);
  const [token] = await redis.zrange('interlock:lock:k#queue', '0', '0');
  const run = async () => (await Promise.all([call, held.release()]))[0];
  return { held, token, run, asksDirectly: DIRECT_TOKEN.test(token) };
}

/** Holds the lock briefly after a wait, until `locks` asks for direct grants. */
const warmUp = (locks) =>
  until(async () => {
    const { run, asksDirectly } = await queue(locks, () => {});
    await run();
    return asksDirectly;
  });

/** A process that asks for direct grants, and a way to put one of its calls behind `t.rival`. */
async function warmProcess() {
  const program = new URL('programs/blocker.ts', import.meta.url);
  const app = await startProcess(program, { REDIS_URL: t.server.url });
  await app.message('ready');
  const lineUp = async (blockMs) => {
    const held = await t.rival.acquire('k');
    app.messages.length = 0;
    app.child.send(blockMs);
    await queueLength(t.rival, 'k', 1);
    return held;
  };
  const warm = () =>
    until(async () => {
      const held = await lineUp(0);
      const [token] = await t.redis.zrange('interlock:lock:k#queue', '0', '0');
      await Promise.all([held.release(), app.message('ended')]);
      return DIRECT_TOKEN.test(token);
    });
  await warm();
  return { ...app, lineUp, warm };
}

/** Tells whether a fence came with a message. */
async function spy() {
  const client = connectTo(t.server);
  const messages: string[] = [];
  await client.on('pmessage', (_, __, text) => messages.push(text)).psubscribe('interlock:wake:*');
  return async (fence) => {
    await client.ping();
    return messages.some((text) => text.endsWith(`:${fence}`));
  };
}

test('the next holder of a briefly held lock starts on the message, with its whole lease', async () => {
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

test('work that blocks the event loop from its start keeps the lock', async () => {
  const wasSent = await spy();
  const app = await warmProcess();
  await until(async () => {
    await app.warm();
    await (await app.lineUp(2200)).release();
    const [ended, next] = await Promise.all([
      app.message('ended'),
      t.rival.withLock('k', ({ fence }) => fence),
    ]);
    expect(ended).toEqual({ type: 'ended', fence: expect.any(Number) });
    expect(next).toBeGreaterThan(ended.fence as number);
    return wasSent(ended.fence);
  }, 15_000);
});

test('a waiter that was killed just before its turn blocks the lock for 2 s at most', async () => {
  const app = await warmProcess();
  const held = await app.lineUp(0);
  app.child.kill('SIGKILL');
  await app.exited;
  await held.release();
  expect((await t.rival.inspect('k')).ttlMs).toBeLessThanOrEqual(2000);
});

test('so does one that froze a moment earlier', async () => {
  const app = await warmProcess();
  const held = await app.lineUp(0);
  app.child.kill('SIGSTOP');
  await sleep(150);
  await held.release();
  expect((await t.rival.inspect('k')).ttlMs).toBeLessThanOrEqual(2000);
});

test('so does one that froze before it came first in the queue, however lately it had asked', async () => {
  const app = await warmProcess();
  const held = await t.rival.acquire('k');
  const ahead = t.locks.acquire('k', { holdAtLeast: 1 });
  await queueLength(t.rival, 'k', 1);
  app.child.send(0);
  await queueLength(t.rival, 'k', 2);
  app.child.kill('SIGSTOP');
  await held.release();
  await (await ahead).release();
  await until(async () => (await t.rival.inspect('k')).waiting === 0);
  expect((await t.rival.inspect('k')).ttlMs).toBeLessThanOrEqual(2000);
});

test('one that is cut off at its start is signalled before the next holder starts', async () => {
  const wasSent = await spy();
  await until(async () => {
    await t.redis.del('interlock:lock:k');
    const proxy = await startProxy(t.server);
    const locks = await locksOn(proxy, { shutdownGrace: 0, lock: { lease: 2000 } });
    await warmUp(locks);
    let direct = false;
    let signalled = false;
    const { run } = await queue(locks, async (lock) => {
      proxy.blackHole();
      lock.signal.addEventListener('abort', () => (signalled = true));
      // A heartbeat that was under way has claimed the lock.
      if (!(direct = await wasSent(lock.fence))) return proxy.refuse();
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
  expect(await t.redis.publish(channel, `${token}:${mark}`)).toBe(1);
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
