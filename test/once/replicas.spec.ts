import { onCleanup } from '../support/cleanup.js';
import { startProxy } from '../support/servers.js';
import { startReplicated } from '../support/topologies.js';
import { until } from '../support/waiting.js';
import { never, onceOn } from './support.js';

// What a promoted replica may lack. Without the receipt, the second copy runs, with fewer operations.
test.each([
  ['nothing', false],
  ['the first copy', true],
])('a resend during WAIT answers each call if Redis has lost %s', async (_, loses) => {
  const group = await startReplicated();
  onCleanup(() => group.stop());
  const [primary, replica] = group.servers;
  const proxy = await startProxy(primary);
  const once = await onceOn(proxy, { timeout: '10s', lock: { replicas: 1 } });
  const large = 'x'.repeat(2000);
  await Promise.all([once.run('small', () => 'old'), once.run('large', () => large)]);

  // Redis answers the first batch with one number, and the others with an entry for each call.
  for (const keys of [
    ['a', 'b'],
    ['small', 'c'],
    ['d', 'large', 'e', 'small'],
  ]) {
    const ran = [];
    const old = { small: 'old', large };
    await replica.client.client('PAUSE', 10_000, 'WRITE');
    const calls = keys.map((key) => once.run(key, () => (ran.push(key), key)));
    await until(async () =>
      /flags=b.*cmd=wait/.test((await primary.client.client('LIST')) as string),
    );
    if (loses) {
      const records = keys.filter((key) => !old[key]).map((key) => `interlock:run:${key}`);
      await primary.client.del(...records, ...(await primary.client.keys('interlock:receipt:*')));
    }
    proxy.reset();
    expect(ran).toEqual([]);
    await replica.client.client('UNPAUSE');
    const values = keys.map((key) => old[key] ?? key);
    expect((await Promise.all(calls)).map(({ value }) => value)).toEqual(values);
    expect(ran).toEqual(keys.filter((key) => !old[key]));
    for (const [at, key] of keys.entries())
      expect((await once.run(key, never)).value).toBe(values[at]);
  }
  expect(await primary.client.exists('interlock:expiries:runs')).toBe(0);
});
