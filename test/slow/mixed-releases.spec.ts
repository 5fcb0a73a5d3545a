// A rolling deploy: release 0.1.0, built from the git history, runs beside this build.
import { startRedis } from '../support/servers.js';
import { startCluster } from '../support/topologies.js';
import { failureOf, until } from '../support/waiting.js';
import { running, timed } from '../topology/support.js';
import { usePeers } from './releases.js';

const startPeer = usePeers();

const single = async (config) => ({ url: (await startRedis(config)).url });

describe.each([
  ['one server', () => single([])],
  ['a server that evicts', () => single(['maxmemory 100mb', 'maxmemory-policy volatile-lru'])],
  ['a Cluster', async () => ({ nodes: (await running(startCluster())).nodes })],
])('on %s', (_, start) => {
  const peers: Record<string, Awaited<ReturnType<typeof startPeer>>> = {};
  beforeAll(async () => {
    const redis = await start();
    peers.old = await startPeer(redis, 'old');
    peers.new = await startPeer(redis, 'new');
    expect(await peers.old('exports')).not.toContain('OnceService');
    expect(await peers.new('exports')).toContain('OnceService');
  });

  test('they take turns under contention, with fences that never repeat', async () => {
    const fences = await Promise.all([peers.old('add', 200), peers.new('add', 200)]);
    expect(await peers.new('sum')).toBe(400);
    expect(new Set(fences.flat()).size).toBe(400);
  });

  describe.each([
    ['old', 'new'],
    ['new', 'old'],
  ])('first the %s, then the %s', (a, b) => {
    const first = (action, ...args) => peers[a](action, ...args);
    const second = (action, ...args) => peers[b](action, ...args);

    test('a holder excludes the other, and its release wakes it', async () => {
      const delays = [];
      for (let round = 0; round < 5; round++) {
        const fence = await first('acquire', a);
        expect(await second('tryAcquire', a)).toBeNull();
        const waiter = second('acquire', a);
        await until(async () => (await first('waiting', a)) === 1);
        await first('release', a);
        const { ms, outcome } = await timed(waiter);
        expect(outcome).toBeGreaterThan(fence);
        delays.push(ms);
        await second('release', a);
      }
      // A waiter that is not woken asks again only after half a second.
      expect(Math.min(...delays)).toBeLessThan(200);
    });

    test('readers share, and a semaphore counts the permits of both', async () => {
      await first('acquire', `${a} page`, { mode: 'read' });
      await second('acquire', `${a} page`, { mode: 'read' });
      await first('release', `${a} page`);
      expect(await first('tryAcquire', `${a} page`, { mode: 'write' })).toBeNull();
      await first('acquire', `${a} pool`, { permits: 3, weight: 2 });
      expect(await second('tryAcquire', `${a} pool`, { permits: 3, weight: 2 })).toBeNull();
      await second('acquire', `${a} pool`, { permits: 3 });
    });

    test('a hand-over token works once', async () => {
      const fence = await first('acquire', `${a} job`);
      const token = await first('handOver', `${a} job`);
      expect(await second('adopt', `${a} job`, token)).toBeGreaterThan(fence);
      await failureOf(first('adopt', `${a} job`, token));
      expect(await second('release', `${a} job`)).toBe(true);
    });

    test.each(['sliding-window', 'fixed-window', 'token-bucket'])(
      'counts and blocks of a %s are shared',
      async (algorithm) => {
        const policy = { name: a, algorithm, limit: 3, window: '1h' };
        for (const subject of ['ann', ['org', 7], '203.0.113.9']) {
          const decisions = [];
          for (const peer of [first, second, first, second])
            decisions.push(await peer('consume', policy, subject));
          expect(decisions.map(({ remaining }) => remaining)).toEqual([2, 1, 0, 0]);
          expect(decisions.at(-1).allowed).toBe(false);
        }
        await first('block', policy, 'bob');
        expect((await second('consume', policy, 'bob')).allowed).toBe(false);
        await second('reset', policy, 'bob');
        expect((await first('consume', policy, 'bob')).allowed).toBe(true);
      },
    );

    test('a runOnce record is replayed, and guards its arguments', async () => {
      const { reply, replayed } = await first('runOnce', a, [1]);
      expect([reply[1], replayed]).toEqual(['é', false]);
      expect(await second('runOnce', a, [1])).toEqual({ reply, replayed: true });
      expect((await failureOf(second('runOnce', a, [2]))).message).toMatch(/ID_REUSED/);
    });
  });
});
