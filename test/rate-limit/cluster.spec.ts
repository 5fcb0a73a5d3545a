import { Cluster } from 'ioredis';
import { onCleanup } from '../support/cleanup.js';
import { startCluster } from '../support/topologies.js';
import { admitted, startLimiter } from './support.js';

test('on Cluster, consumeAll across slots is all or nothing', async () => {
  const cluster = await startCluster();
  onCleanup(() => cluster.stop());
  const redis = new Cluster(cluster.nodes, { lazyConnect: true });
  const { limiter } = await startLimiter(cluster, { redis });
  const wide = { name: 'wide', limit: 100, window: '1m' };
  const subjects = Array.from({ length: 20 }, (_, i) => `subject-${i}`);
  const items = [
    ...subjects.map((subject) => ({ policy: wide, subject })),
    { policy: { name: 'narrow', limit: 3, window: '1m' }, subject: 'x' },
  ];
  const left = async () =>
    new Set(await Promise.all(subjects.map(async (s) => (await limiter.peek(wide, s)).remaining)));

  const decisions = await Promise.all(Array.from({ length: 10 }, () => limiter.consumeAll(items)));
  expect(admitted(decisions)).toBe(3);
  expect(await left()).toEqual(new Set([97]));
  for (const { client } of cluster.servers) expect(await client.keys('*limit:*')).not.toEqual([]);
  await limiter.refund(decisions.find(({ allowed }) => allowed));
  expect(await left()).toEqual(new Set([98]));
});
