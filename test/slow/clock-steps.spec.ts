import { increment, servicesOn, settled, times } from '../redis/support.js';
import { stepClock, useFakeClocks } from '../support/fake-clock.js';
import { startProxy, startRedis } from '../support/servers.js';
import { failureOf, until } from '../support/waiting.js';

const HOUR = 3_600_000;

let undo;
beforeAll(() => void (undo = useFakeClocks()));
afterAll(() => undo());

async function setUp(options = {}) {
  const server = await startRedis();
  const proxy = await startProxy(server);
  const services = await servicesOn(proxy.url, options);
  const add = (key = 'n') => services.scripts.run(increment, { keys: [key] });
  await Promise.all([add('warm'), services.consume()]);
  return { ...services, server, proxy, add };
}

test.each([60_000, -60_000])(
  'a reply that is lost during a step of %i ms never runs a call twice',
  async (ms) => {
    const { server, proxy, add } = await setUp();
    for (let i = 0; i < 20; i++) {
      void proxy.dropNextReply(/key:/).then(() => stepClock(server, ms));
      const [result] = await settled([add(`key:${i}`)]);
      expect(await server.client.get(`key:${i}`)).toBe('1');
      // A step forward ends the receipt, and with it the reply.
      expect(result.outcome ?? result).toBe(ms > 0 ? 'unknown' : 1);
    }
  },
);

test.each([HOUR, -HOUR])('calls go on after a step of %i ms, which is logged once', async (ms) => {
  const { server, add, consume, lines } = await setUp();
  stepClock(server, ms);
  expect(await Promise.all(times(100, () => add()))).toEqual(times(100, (i) => i + 1));
  await consume('other');
  expect(lines.filter((line) => line.includes('has stepped'))).toEqual([
    expect.stringMatching(`^warn.* 3600\\.0 s ${ms > 0 ? 'forward' : 'back'}`),
  ]);
});

test('a call that its caller gave up does not run when the clock steps back', async () => {
  const { server, add } = await setUp({ timeout: 500 });
  server.freeze();
  await failureOf(add());
  stepClock(server, -HOUR);
  server.thaw();
  await until(() => add('other').catch(() => false));
  expect(await server.client.get('n')).toBeNull();
});

test('a move to a server whose clock is behind takes the deadline along', async () => {
  const { proxy, add, lines } = await setUp({ timeout: 500 });
  const other = await startRedis();
  stepClock(other, -HOUR);
  proxy.target = other;
  proxy.reset();
  await until(() => add('other').catch(() => false));
  other.freeze();
  await failureOf(add());
  other.thaw();
  await until(() => add('other').catch(() => false));
  expect(await other.client.get('n')).toBeNull();
  expect(lines.join()).toMatch(/stepped 3600\.0 s back/);
});

test('a receipt that has moved to a server whose clock is behind outlives its deadline', async () => {
  const other = await startRedis();
  stepClock(other, -3000);
  const { server, proxy, add } = await setUp({ timeout: 4000 });
  await add();
  const writtenAt = Date.now();
  proxy.target = other;
  proxy.reset();
  // By the new clock, the receipt then seems to have been written a moment ago.
  await until(() => Date.now() - writtenAt > 3200);
  // As in a migration of its slot, a key keeps the time that it has left.
  const receipts = await server.client.keys('*:receipt:*');
  await server.client.migrate(other.host, other.port, '', 0, 1000, 'REPLACE', 'KEYS', ...receipts);
  await add();
  const left = await Promise.all(receipts.map((key) => other.client.pttl(key)));
  expect(Math.max(...left)).toBeGreaterThan(3000);
});
