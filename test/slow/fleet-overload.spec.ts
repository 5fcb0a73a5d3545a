import { expectHonest, sell, setUp } from '../redis/sales.js';
import { failuresIn, servicesOn, settled, times } from '../redis/support.js';
import { sleep } from '../support/waiting.js';

test('twelve apps that overload Redis with a 100 ms script report every sale, and limits answer', async () => {
  const { server, sold, consume, rounds } = await setUp();
  const apps = await Promise.all(times(12, () => servicesOn(server.url)));
  const [sales, limits] = [[], []];
  const input = { keys: ['sold'], args: [rounds * 100] };
  for (let turn = 0; turn < 30; turn++) {
    sales.push(settled(apps.map(({ scripts }) => scripts.run(sell, input))));
    limits.push(consume().catch((error) => error));
    // This paces the offered load.
    await sleep(150);
  }
  const results = (await Promise.all(sales)).flat();
  expectHonest(results, await sold());
  expect(failuresIn(await Promise.all(limits))).toEqual([]);
});
