import { callsOf } from '../support/servers.js';
import { failureOf } from '../support/waiting.js';
import { script, setUp } from './support.js';

let redis, scripts, run;
beforeAll(async () => ({ redis, scripts, run } = await setUp()));
beforeEach(async () => {
  await redis.config('SET', 'maxmemory', 0);
  await redis.flushall();
});

const CAPPED_ADD = `redis.call('XADD', 'log', 'MAXLEN', 10, '*', 'f', 'v')`;

test.each([
  `${CAPPED_ADD} redis.call('SADD', 'logs', 'log')`,
  `${CAPPED_ADD} redis.call('HSET', 'heads', 'log', 1) redis.call('SET', 'last', 'log')`,
  `${CAPPED_ADD} if redis.call('TTL', 'log') < 0 then redis.call('EXPIREAT', 'log', 4102444800) end`,
  `${CAPPED_ADD} redis.call('PERSIST', 'log') redis.call('EXISTS', 'log')`,
  `redis.call('XTRIM', 'log', 'MAXLEN', '~', 10) ${CAPPED_ADD}`,
  `redis.call('XTRIM', 'log', 'MAXLEN', 9) redis.call('XADD', 'log', '*', 'f', 'v')`,
  `assert(redis.call('XTRIM', 'log', 'MAXLEN', 9) == 1) redis.call('XADD', 'log', '*', 'f', 'v')`,
  `redis.call('XADD', 'log', '*', 'f', 'v') redis.call('XTRIM', 'log', 'MINID', 2)`,
])('appending and trimming do not copy the stream: %s', async (lua) => {
  for (let id = 1; id <= 10; id++) await redis.xadd('log', id, 'f', 'v');
  const entries = await redis.xrange('log', '-', '+');
  await redis.config('RESETSTAT');
  expect((await failureOf(run(`${lua} error('undo')`))).reason).toBe('undo');
  expect([await redis.xrange('log', '-', '+'), await redis.ttl('log')]).toEqual([entries, -1]);
  await run(lua);
  expect([await redis.xlen('log'), await callsOf(redis, 'dump')]).toEqual([10, 0]);
});

test('a write that a full Redis refused, and the script caught, is not undone', async () => {
  await redis.set('old', 1);
  await redis.config('SET', 'maxmemory', 1);
  const guarded = script(`if redis.pcall('SET', KEYS[1], 2).err then return { err = 'FULL' } end`, {
    errors: { FULL: () => new Error('known') },
  });
  const calls = ['old', 'new', 'next'].map((key) => scripts.run(guarded, { keys: [key] }));
  const errors = await Promise.all(calls.map((call) => failureOf(call)));
  expect(errors.map(({ message }) => message)).toEqual(['known', 'known', 'known']);
  expect(await redis.mget('old', 'new', 'next')).toEqual(['1', null, null]);
});

test.each([
  ['small', 'v', [], 1],
  ['large', 'v'.repeat(100), [], 0],
  ['small', 'v', ['-restore'], 0],
  ['small', 'v', ['-object'], 0],
])('many writes to a %s hash are undone: %#', async (_, value, rules, copies) => {
  await redis.multi().hset('h', 'f1', value, 'other', value).pexpireat('h', 4102444800000).exec();
  await redis.acl('SETUSER', 'default', ...rules);
  await redis.config('RESETSTAT');
  const error = await failureOf(
    run(`for i = 1, 40 do redis.call('HSET', 'h', 'f' .. i, i) end
      redis.call('HDEL', 'h', 'other') redis.call('PERSIST', 'h') error('undo')`),
  );
  await redis.acl('SETUSER', 'default', '+@all');
  expect(error).toMatchObject({ reason: 'undo', undoFailure: undefined });
  expect(await redis.hgetall('h')).toEqual({ f1: value, other: value });
  expect([(await redis.ttl('h')) > 0, await callsOf(redis, 'dump')]).toEqual([true, copies]);
});

test('new and old members of a sorted set are told apart, in any order', async () => {
  await redis.zadd('z', 1, 'b', 1, 'e');
  const add = `local added = {}
    for i, member in ipairs(ARGV) do added[i] = redis.call('ZADD', 'z', i + 1, member) end`;
  await failureOf(run(`${add} error('undo')`, [], 'acbdfea'.split('')));
  expect(await redis.zrange('z', 0, -1, 'WITHSCORES')).toEqual(['b', '1', 'e', '1']);
  expect(await run(`${add} return added`, [], 'acbdfea'.split(''))).toEqual([1, 1, 0, 1, 1, 0, 0]);
  expect(await redis.zrange('z', 0, -1)).toEqual('cbdfea'.split(''));
});

test('keys that are long Lua numbers are told apart', async () => {
  const [a, b] = ['100000000000001', '100000000000002'];
  await redis.set(a, 'old', 'EX', 100);
  await failureOf(run(`redis.call('SET', ${a}, 1) redis.call('SET', ${b}, 1) error('undo')`));
  expect(await redis.mget(a, b)).toEqual(['old', null]);
  expect(await redis.ttl(a)).toBeGreaterThan(0);
});

test('a value "nx" after IFEQ, where the server has it, is not the option NX', async () => {
  await redis.set('k', 'nx');
  await failureOf(run(`redis.call('SET', 'k', 'new', 'IFEQ', 'nx') error('undo')`));
  expect(await redis.get('k')).toBe('nx');
});

test('a call keeps the bytes that its argument had when it was made', async () => {
  const [echo, bytes] = [script('return ARGV[1]'), Buffer.alloc(1)];
  const calls = ['a', 'b'].map((text) => scripts.run(echo, { args: [bytes.fill(text)] }));
  expect(await Promise.all(calls)).toEqual(['a', 'b']);
});
