import { LockService } from 'nestjs-interlock';
import { startProcess } from '../support/processes.js';
import { startProxy, startRedis } from '../support/servers.js';
import { failureOf, until } from '../support/waiting.js';
import { begin, never, onceOn, waitsAt } from './support.js';

let server;
beforeAll(async () => (server = await startRedis()));
beforeEach(() => server.client.flushall());

async function abandonedOf(once) {
  const runs = [];
  for await (const run of once.abandoned()) runs.push(run);
  return runs;
}

async function startRunner() {
  const program = new URL('programs/runner.ts', import.meta.url);
  const runner = await startProcess(program, { REDIS_URL: server.url });
  await runner.message('started');
  return runner;
}

async function behindProxy(options = {}) {
  const proxy = await startProxy(server);
  return { proxy, once: await onceOn(proxy, options), other: await onceOn(server) };
}

describe('a process that is killed in mid-run', () => {
  test('leaves an unknown outcome, for waiters and later callers, until it is forgotten', async () => {
    const [runner, once] = await Promise.all([startRunner(), onceOn(server)]);
    const waiting = failureOf(once.run('k', never));
    await waitsAt(server.client, 'k', once);
    expect(await abandonedOf(once)).toEqual([]);
    runner.child.kill('SIGKILL');
    for (const error of [await waiting, await failureOf(once.run('k', never))])
      expect(error).toMatchObject({ code: 'OUTCOME_UNKNOWN', status: 409 });
    expect(await abandonedOf(once)).toEqual([
      { key: 'k', attempt: 1, startedAt: expect.any(Date), abandonedAt: expect.any(Date) },
    ]);
    expect(await once.forget('k', { ifAbandoned: true })).toBe(true);
    expect((await once.run('k', ({ attempt }) => attempt)).value).toBe(1);
    expect(await server.client.exists('interlock:expiries:runs')).toBe(0);
  });
});

describe('a process that freezes past its lease', () => {
  test('is told so, and still records its result if nobody has taken over', async () => {
    const [runner, once] = await Promise.all([startRunner(), onceOn(server)]);
    runner.child.kill('SIGSTOP');
    expect(await failureOf(once.run('k', never))).toMatchObject({ code: 'OUTCOME_UNKNOWN' });
    runner.child.kill('SIGCONT');
    await runner.message('aborted');
    await until(async () => (await abandonedOf(once)).length === 0);
    runner.child.send('finish');
    await runner.message('finished');
    expect(await once.run('k', never)).toEqual({ value: 'first', replayed: true });
  });

  test('is not forgotten because its rerun throws', async () => {
    const [runner, once] = await Promise.all([startRunner(), onceOn(server)]);
    runner.child.kill('SIGKILL');
    const options = { onAbandoned: 'rerun' } as const;
    const fail = () => Promise.reject(new Error('The bank is down'));
    expect((await failureOf(once.run('k', fail, options))).message).toBe('The bank is down');
    expect((await once.run('k', ({ attempt }) => attempt, options)).value).toBe(2);
  });

  test("cannot overwrite the result of the one 'rerun' that followed it", async () => {
    const [runner, ...apps] = await Promise.all([startRunner(), onceOn(server), onceOn(server)]);
    runner.child.kill('SIGSTOP');
    const attempts = [];
    const reruns = [...apps, ...apps].map((once) =>
      once.run('k', ({ attempt }) => (attempts.push(attempt), 'second'), { onAbandoned: 'rerun' }),
    );
    expect((await Promise.all(reruns)).map(({ value }) => value)).toEqual(Array(4).fill('second'));
    runner.child.kill('SIGCONT');
    runner.child.send('finish');
    expect((await runner.message('finished')).value).toBe('first');
    expect([(await apps[0].run('k', never)).value, attempts]).toEqual(['second', [2]]);
  });
});

test('a waiter of a dead single flight is not told that nothing ran', async () => {
  const { proxy, once, other } = await behindProxy({ timeout: 300 });
  const options = { keepFor: 0, lease: 600 };
  const first = await begin(once, 'k', options);
  const waiting = failureOf(other.run('k', never, options));
  await waitsAt(server.client, 'k', other);
  proxy.refuse();
  expect(await waiting).toMatchObject({ code: 'OUTCOME_UNKNOWN' });
  expect((await other.run('k', () => 2, options)).value).toBe(2);
  await until(() => first.run.signal.aborted);
  expect(once.events).toMatchObject([{ type: 'lost', key: 'k' }]);
});

test('a lost reply, to the start or to the result, changes nothing', async () => {
  const { proxy, once, other } = await behindProxy();
  void proxy.dropNextReply(/interlock:run:k/);
  const first = await begin(once, 'k');
  void proxy.dropNextReply(/interlock:run:k/);
  expect([await first.finish(1), proxy.dropped]).toEqual([{ value: 1, replayed: false }, 2]);
  expect((await other.run('k', never)).value).toBe(1);
});

test('a large replay is not copied into a receipt, and is asked for again if it is lost', async () => {
  const { proxy, once, other } = await behindProxy();
  const value = 'x'.repeat(20_000);
  await other.run('k', () => value);
  void proxy.dropNextReply(/interlock:run:k/);
  expect([await once.run('k', never), proxy.dropped]).toEqual([{ value, replayed: true }, 1]);
  const receipts = await server.client.keys('interlock:receipt:*');
  const sizes = await Promise.all(receipts.map((key) => server.client.strlen(key)));
  expect(sizes).not.toEqual([]);
  expect(Math.max(...sizes)).toBeLessThan(100);
});

test('a start whose reply never comes gives its key back', async () => {
  const { proxy, once, other } = await behindProxy({ timeout: 400 });
  const dropped = proxy.dropNextReply(/interlock:run:k/).then(() => proxy.refuse());
  expect(await failureOf(once.run('k', never))).toMatchObject({ outcome: 'unknown' });
  await dropped;
  const waiting = other.run('k', () => 'ran');
  await waitsAt(server.client, 'k', other);
  proxy.heal();
  expect(await waiting).toEqual({ value: 'ran', replayed: false });
});

test('a result reaches its caller while Redis is away, and is recorded when it is back', async () => {
  const { proxy, once, other } = await behindProxy({ timeout: 300 });
  const first = await begin(once, 'k');
  proxy.refuse();
  expect((await first.finish('charged')).value).toBe('charged');
  proxy.heal();
  expect(await other.run('k', never)).toEqual({ value: 'charged', replayed: true });
});

test('a living run survives an empty restart', async () => {
  const own = await startRedis();
  const [once, other] = await Promise.all([onceOn(own), onceOn(own)]);
  const first = await begin(once, 'k', { fingerprint: 'a' });
  await own.restart();
  const duplicate = until(() =>
    other.run('k', never, { fingerprint: 'a' }).catch((error) => {
      if (error.code !== 'REDIS_UNAVAILABLE') throw error;
    }),
  );
  await waitsAt(own.client, 'k', other);
  expect(first.run.signal.aborted).toBe(false);
  await first.finish('charged');
  expect(await duplicate).toEqual({ value: 'charged', replayed: true });
});

test('without channels, a duplicate still gets the result', async () => {
  await server.client.acl('SETUSER', 'deaf', 'on', '>pw', '~*', 'resetchannels', '+@all');
  const url = server.url.replace('//', '//deaf:pw@');
  const [once, other] = await Promise.all([onceOn({ url }), onceOn({ url })]);
  const first = await begin(once, 'k', { keepFor: 0 });
  const waiting = other.run('k', never, { wait: Infinity });
  await waitsAt(server.client, 'k', other);
  await first.finish(1);
  expect((await waiting).value).toBe(1);
});

describe('on a Redis that evicts', () => {
  const evicting = (policy) => startRedis(['maxmemory 6mb', `maxmemory-policy ${policy}`]);

  test('volatile-lru takes no record, and the sweeper takes those whose time is up', async () => {
    const own = await evicting('volatile-lru');
    const once = await onceOn(own);
    await once.run('done', () => 1);
    await once.run('brief', () => 1, { keepFor: 1 });
    const running = await begin(once, 'running');
    const filler = 'x'.repeat(10_000);
    for (let i = 0; i < 1000; i++) await own.client.set(`cache:${i}`, filler, 'EX', 600);
    expect(await own.client.info('stats')).toMatch(/evicted_keys:[1-9]/);
    const other = await onceOn(own);
    expect((await other.run('done', never)).value).toBe(1);
    expect(await failureOf(other.run('running', never, { wait: 0 }))).toMatchObject({
      code: 'IN_PROGRESS',
    });
    await running.finish();
    await until(async () => (await own.client.exists('interlock:run:brief')) === 0);
  });

  test('new records are refused before they leave no room for locks', async () => {
    const own = await evicting('volatile-lru');
    const once = await onceOn(own);
    const result = 'x'.repeat(8000);
    let stored = 0;
    const fill = async () => {
      for (; stored < 2000; stored++) await once.run(['k', stored], () => result);
    };
    expect(await failureOf(fill())).toMatchObject({ outcome: 'not-run' });
    expect((await once.run(['k', 0], never)).replayed).toBe(true);
    expect(await once.app.get(LockService).withLock('a', () => 'held')).toBe('held');
  });

  test('allkeys-lru is refused with the cause, unless the module accepts it', async () => {
    const own = await evicting('allkeys-lru');
    expect((await failureOf((await onceOn(own)).run('k', never))).message).toContain('allkeys');
    expect((await (await onceOn(own, { eviction: 'accept' })).run('k', () => 1)).value).toBe(1);
  });
});

test('a full Redis starts no run, but records one that is under way', async () => {
  const own = await startRedis();
  const once = await onceOn(own);
  const first = await begin(once, 'k');
  await own.client.config('SET', 'maxmemory', '1');
  expect(await failureOf(once.run('new', never))).toMatchObject({ outcome: 'not-run' });
  await first.finish(1);
  expect((await once.run('k', never)).value).toBe(1);
});

describe('at shutdown', () => {
  test('a run and its waiter finish within the grace', async () => {
    const [once, other] = await Promise.all(
      [1, 2].map(() => onceOn(server, { shutdownGrace: '20s' })),
    );
    const first = await begin(once, 'k');
    const waiting = other.run('k', never);
    await waitsAt(server.client, 'k', other);
    const closing = [once.app.close(), other.app.close()];
    await (await onceOn(server)).run('round-trip', () => {});
    expect(first.run.signal.aborted).toBe(false);
    await first.finish(1);
    await Promise.all(closing);
    expect((await waiting).value).toBe(1);
  });

  test('what outlasts the grace is told', async () => {
    const once = await onceOn(server);
    const first = await begin(once, 'k');
    const waiting = failureOf(once.run('k', never, { wait: Infinity }));
    await once.app.close();
    expect([(await waiting).code, first.run.signal.aborted]).toEqual(['SHUTTING_DOWN', true]);
    expect((await first.finish(1)).value).toBe(1);
    expect((await failureOf(once.run('new', never))).code).toBe('SHUTTING_DOWN');
  });
});

test("under Redlock the records are on the module's own Redis", async () => {
  const lock = { quorum: [(await startRedis()).url] };
  const [once, other] = await Promise.all([1, 2].map(() => onceOn(server, { lock })));
  const first = await begin(once, 'k');
  const waiting = other.run('k', never, { wait: Infinity });
  await waitsAt(server.client, 'k', other);
  await first.finish(1);
  expect((await waiting).value).toBe(1);
});
