import { RedisUnavailableError, ScriptService } from 'nestjs-interlock';
import { startApp } from '../support/app.js';
import { callsOf, startRedis } from '../support/servers.js';
import { failureOf } from '../support/waiting.js';
import { script, setUp } from './support.js';

let server, redis, proxy, scripts, run;
beforeAll(async () => ({ server, redis, proxy, scripts, run } = await setUp()));
beforeEach(async () => {
  await redis.flushall();
  await redis.config('RESETSTAT');
});

const SET = `redis.call('SET', 'k', 'new')`;

describe("what is concluded from a script's text", () => {
  test.each([
    `local function write() return ${SET} end write() error('undo')`,
    `pcall(function() ${SET} return 1 end) error('undo')`,
    `for i = 1, 2 do if i == 2 then error('undo') end ${SET} end`,
    `return ${SET} and error('undo')`,
    `return ${SET}, error('undo')`,
    `${SET} return 'a' .. error('undo')`,
    `${SET} return { err = 'undo' }`,
    `local reply = { err = 'undo' } ${SET} return reply`,
    `${SET} --[[ \n return 1 --]] error('undo')`,
    `local text = [=[ ]] -- ]=] ${SET} error('undo')`,
    `local text = "\\"--" ${SET} error('undo')`,
    `redis -- why\n . call ( "set" , 'k', 'new') error('undo')`,
    `redis.call('GET' .. 'SET', 'k', 'new') error('undo')`,
    `redis.call('\\83ET', 'k', 'new') error('undo')`,
    `redis['call']('SET', 'k', 'new') error('undo')`,
    `local r = redis r.call('SET', 'k', 'new') error('undo')`,
    `local c = redis.call local d = c d('SET', 'k', 'new') error('undo')`,
    `local c = redis.pcall c('SET', 'k', 'new') error('undo')`,
    `local c = redis.call for _, c in ipairs({ error }) do ${SET} c('undo') end`,
    `${SET} local redis = { call = function(_, why) error(why) end } redis.call('GET', 'undo')`,
    `if false then ${SET} end redis.pcall('set', 'k', 'new') error('undo')`,
    `pcall(server.call, 'SET', 'k', 'new') error('undo')`,
  ])('the write is undone: %s', async (lua) => {
    await redis.set('k', 'old');
    expect((await failureOf(run(lua))).reason).toBe('undo');
    expect(await redis.get('k')).toBe('old');
  });

  test.each([`return ${SET}`, `if true then ${SET}; return 1 end error('no')`, SET])(
    'a last write does not read what it replaces: %s',
    async (lua) => {
      await run(lua);
      expect([await callsOf(redis, 'get'), await redis.get('k')]).toEqual([0, 'new']);
    },
  );

  test.each([
    `return redis.call('XADD', 's', 'MAXLEN', 2, '*', 'f', 'v')`,
    `return redis.call('XTRIM', 's', 'MAXLEN', 2)`,
    `redis.call('XTRIM', 's', 'MINID', 3)`,
  ])('a last write trims its stream under runOnce too: %s', async (lua) => {
    for (const id of [1, 2, 3, 4]) await redis.xadd('s', id, 'f', 'v');
    await scripts.runOnce(script(lua), 'id', {});
    expect(await redis.xlen('s')).toBe(2);
  });

  test('a call after a semicolon in a table gives its real reply', async () => {
    for (const id of [1, 2, 3]) await redis.xadd('s', id, 'f', 'v');
    expect(await run(`return { 0; redis.call('XTRIM', 's', 'MINID', 2); 0 }`)).toEqual([0, 1, 0]);
  });

  test('a key that the last write of one call deleted is missing for the next', async () => {
    const count = script(`redis.call('INCR', 'n')
      if ARGV[1] == 'fail' then error('undo') end
      if ARGV[1] == 'delete' then return redis.call('DEL', 'n') end`);
    await scripts.run(count);
    await Promise.allSettled(['delete', 'fail'].map((arg) => scripts.run(count, { args: [arg] })));
    expect(await redis.exists('n')).toBe(0);
  });

  test.each([
    '',
    `KEYS[1] = 'x'`,
    `ARGV[2], KEYS[1] = 'x', 'x'`,
    `local t = {} t.a, ARGV[#ARGV + 1], t.b = 1, 'x', 2`,
    `table.insert(ARGV, 'x')`,
    `local list = KEYS list[1] = 'x'`,
    `_G.ARGV[2] = 'x'`,
  ])('no call sees what another did to its input: %s', async (change) => {
    const echo = script(`local seen = { KEYS[1], #ARGV, unpack(ARGV) } ${change} return seen`);
    const inputs = 'aaabcc'.split('').map((key, i) => ({ keys: [key], args: [`${i}`] }));
    await scripts.run(echo, inputs[0]);
    expect(await Promise.all(inputs.map((input) => scripts.run(echo, input)))).toEqual(
      inputs.map(({ keys, args }) => [...keys, 1, ...args]),
    );
  });
});

describe('a script that only reads', () => {
  const GET = `return redis.call('GET', KEYS[1])`;
  const input = { keys: ['n'] };
  const receipts = () => redis.keys('*receipt*');

  test('writes nothing, and is run again if its reply is lost', async () => {
    await redis.set('n', 1);
    void proxy.dropNextReply();
    expect(await scripts.run(script(GET), input)).toBe('1');
    expect(await receipts()).toEqual([]);
  });

  test.each([
    [`redis.call('PUBLISH', 'news', 1)`, {}],
    [`redis.call(ARGV[1] or 'GET', 'n')`, {}],
    [`if ARGV[1] then redis.call('INCR', 'n') end`, { rollback: false }],
    [GET, { replicas: 1 }],
  ])('is not one like %s with %j', async (lua, options) => {
    const app = await startApp({ redis: server.url, timeout: 300 });
    await app.get(ScriptService).run(script(lua, options), input).catch(String);
    expect((await receipts()).length + (await callsOf(redis, 'wait'))).toBeGreaterThan(0);
  });

  test('sends nothing to a replica, and is not answered by one', async () => {
    const own = await setUp({ timeout: 500 });
    const other = await startRedis();
    const changes = async () => /rdb_changes_since_last_save:(\d+)/.exec(await own.redis.info())[1];
    const before = await changes();
    expect(await own.run(GET, ['n'])).toBeNull();
    expect(await changes()).toBe(before);
    await own.redis.replicaof(other.host, other.port);
    expect(await failureOf(own.run(GET, ['n']))).toBeInstanceOf(RedisUnavailableError);
  });

  test('keeps its place among writes, when replies are lost and scripts forgotten', async () => {
    const [read, write] = [script(GET), script(`return redis.call('INCR', KEYS[1])`)];
    const turn = () => new Promise(setImmediate);
    for (let round = 0; round < 12; round++) {
      await redis.set('n', 0);
      if (round % 2) await redis.script('FLUSH');
      await scripts.run(round % 4 === 1 ? write : read, { keys: ['other'] });
      if (round % 3 === 0) void proxy.dropNextReply();
      const calls = [];
      for (let i = 0; i < 4; i++) {
        calls.push(scripts.run(read, input));
        if (round < 6) await turn();
        calls.push(scripts.run(write, input));
      }
      expect((await Promise.all(calls)).map(Number)).toEqual([0, 1, 1, 2, 2, 3, 3, 4]);
    }
  });

  test('does not overtake an earlier read that Redis sent back', async () => {
    const timed = `local t = redis.call('TIME') return t[1] * 1e6 + t[2]`;
    const [unknown, known] = [script(`${timed} -- new`), script(timed)];
    await scripts.run(known, input);
    const [first, second] = await Promise.all([unknown, known].map((s) => scripts.run(s, input)));
    expect(second).toBeGreaterThanOrEqual(first);
  });
});

describe('long strings in a reply', () => {
  const echo = script(`local n = redis.call('INCR', 'n')
    return ({ ARGV[1], { n, ARGV[1] }, { { ARGV[1], 'x' }, { err = 'E' }, ARGV[1] .. 'y' } })[n]`);

  test.each([[[]], [['-append']]])(
    'come back from the receipt, under the ACL %j',
    async (rules) => {
      await redis.acl('SETUSER', 'default', '+@all', ...rules);
      const texts = ['a', 'é', 'c'].map((letter) => letter.repeat(5000));
      await scripts.run(echo, { args: [''] });
      for (const lost of [false, true]) {
        await redis.del('n');
        if (lost) void proxy.dropNextReply();
        expect(await Promise.all(texts.map((text) => scripts.run(echo, { args: [text] })))).toEqual(
          [
            texts[0],
            [2, texts[1]],
            [[texts[2], 'x'], expect.objectContaining({ message: 'E' }), `${texts[2]}y`],
          ],
        );
        expect(await redis.get('n')).toBe('3');
      }
      for (const key of await redis.keys('*receipt*')) expect(await redis.pttl(key)).not.toBe(-1);
    },
  );

  test('may add up to more than APPEND takes', async () => {
    const own = await setUp({}, {}, ['proto-max-bulk-len 1mb']);
    const large = script(`local text = string.rep('x', 600000)
      return { redis.call('INCR', 'n'), text, text .. 'y' }`);
    for (const n of [1, 2]) {
      if (n === 2) void own.proxy.dropNextReply();
      const [count, ...texts] = await own.scripts.run(large);
      expect([count, ...texts.map((text) => text.length)]).toEqual([n, 600000, 600001]);
    }
  });
});
