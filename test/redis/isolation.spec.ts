import { ConfigurationError, defineScript, RedisRefusedError } from 'nestjs-interlock';
import { startRedis } from '../support/servers.js';
import { failureOf } from '../support/waiting.js';
import { failuresIn, increment, policy, servicesOn, settled, times } from './support.js';

const lengthOf = defineScript({ name: 'length', lua: 'return #ARGV[1]' });

describe('a corrupt limit value', () => {
  /** Format 1: a version byte, seven doubles, and the algorithm's tail. */
  function stateWith(fields, tail = '') {
    const header = Buffer.alloc(57, 0);
    header[0] = 1;
    const at = (Date.now() - 1) * 1000;
    const state = { expiresAt: at + 1e9, blocked: 0, since: at, used: 2, at, part: 1, rate: 1 };
    for (const [i, value] of Object.values({ ...state, ...fields }).entries()) {
      header.writeDoubleLE(value as number, 1 + 8 * i);
    }
    return Buffer.concat([header, Buffer.from(tail)]);
  }

  test.each([
    ['a torn tail', 'sliding-window', stateWith({}, 'torn')],
    ['a start that is no number', 'fixed-window', stateWith({ since: NaN })],
    ['an endless block', 'fixed-window', stateWith({ blocked: Infinity })],
    ['a count that is no number', 'sliding-window', stateWith({ used: NaN })],
    ['an endless rate', 'token-bucket', stateWith({ rate: Infinity })],
  ])('with %s fails its own call only, until it is reset', async (_, algorithm, value) => {
    const { url, client } = await startRedis();
    const { limiter } = await servicesOn(url);
    const own: any = { ...policy, algorithm, limit: 100 };
    await limiter.consume(own, 's7');
    const [key] = await client.keys('*s7');
    await client.set(key, value);

    const results = await settled(times(21, (i) => limiter.consume(own, `s${i}`)));
    expect(failuresIn(results)).toEqual([7]);
    expect(results[7]).toBeInstanceOf(RedisRefusedError);
    expect(results[7].detail).toMatch(/CORRUPT.*Reset/);
    expect(results.filter(({ remaining }) => remaining === 99)).toHaveLength(20);

    await limiter.reset(own, 's7');
    expect((await limiter.consume(own, 's7')).remaining).toBe(99);
  });
});

test('a key that the ACL denies fails its own script, limit or lock only', async () => {
  const { port, client } = await startRedis();
  // Of the package's keys, all but those that end in 7.
  const keys = ['~interlock:*[^7]', '~interlock:receipt:*', '~n:*[^7]'];
  await client.acl('SETUSER', 'app', 'on', '>secret', '+@all', 'allchannels', ...keys);
  const { scripts, consume, locks } = await servicesOn({
    port,
    username: 'app',
    password: 'secret',
  });
  await scripts.run(increment, { keys: ['n:warm'] });
  for (const call of [
    (i) => scripts.run(increment, { keys: [`n:${i}`] }),
    (i) => consume(`s${i}`),
    (i) => locks.acquire(`k${i}`),
  ]) {
    const results = await settled(times(15, call));
    expect(failuresIn(results)).toEqual([7]);
    expect(results[7].detail).toMatch(/NOPERM/);
  }
  expect(await client.mget('n:6', 'n:8')).toEqual(['1', '1']);
});

test.each(['proto-max-bulk-len', 'client-query-buffer-limit'])(
  'an argument over the %s fails its own call only',
  async (limit) => {
    const { url } = await startRedis([`${limit} 1mb`]);
    const { scripts } = await servicesOn(url);
    const run = (text) => scripts.run(lengthOf, { args: [text] });
    await run('warm');
    const results = await settled(times(21, (i) => run(i === 7 ? 'x'.repeat(3e6) : 'small')));
    expect(failuresIn(results)).toEqual([7]);
  },
);

test('arguments that Redis would refuse together leave in several batches', async () => {
  const { url } = await startRedis(['client-query-buffer-limit 1mb']);
  const { scripts } = await servicesOn(url);
  const run = () => scripts.run(lengthOf, { args: ['x'.repeat(200_000)] });
  await run();
  expect(await Promise.all(times(30, run))).toEqual(times(30, () => 200_000));
});

test('arguments past 256 MiB are refused before anything is sent', async () => {
  const { scripts } = await servicesOn((await startRedis()).url);
  const half = '€'.repeat(45e6);
  for (const args of [[Buffer.allocUnsafe(2 ** 28 + 1)], [half, half]]) {
    const error = await failureOf(scripts.run(lengthOf, { args }));
    expect(error).toBeInstanceOf(ConfigurationError);
    expect(error.message).toMatch(/256 MiB/);
  }
});
