// @ts-expect-error BullMQ ships no types beside this build of its scripts.
import { addStandardJob, moveToActive, moveToFinished } from 'bullmq/dist/cjs/scripts/index.js';
import { pack } from 'msgpackr';
import { asReference, asRival, decorated, names, peer, service } from '../contestants.js';

/** @import { Redis } from 'ioredis' */
/** @import { Operation, Row } from '../types.js' */

/** @typedef {{ keys: string[], args: (string | number | Buffer)[] }} Input */
/** @typedef {(i: number) => Input} InputOf */
/** @typedef {(name: string, input: Input) => Promise<unknown>} Run */

const buyer = names(1_000_000);
const KEYS = ['{sale}:stock', '{sale}:bought'];
/** @param {Redis} client */
const restock = (client) => client.set(KEYS[0], 1e9);

const BUY = `
  if tonumber(redis.call('GET', KEYS[1])) < 1 then return redis.error_reply('SOLD_OUT') end
  redis.call('SADD', KEYS[2], ARGV[1])
  return redis.call('DECR', KEYS[1])`;

const TAKE = `
  if tonumber(redis.call('GET', KEYS[1])) < tonumber(ARGV[1]) then return redis.error_reply('SOLD_OUT') end
  return redis.call('DECRBY', KEYS[1], ARGV[1])`;
const quantity = () => ({ keys: [KEYS[0]], args: [1] });

/**
 * Ours and the peer's, on work that calls one script or several.
 * @param {Record<string, string>} sources
 * @param {(run: Run) => Operation} make
 */
function contestantsFor(sources, make, rollback = true) {
  const ours = service('ScriptService', (scripts, { defineScript }) => {
    const defined = Object.fromEntries(
      Object.entries(sources).map(([name, lua]) => [name, defineScript({ name, lua, rollback })]),
    );
    return make((name, input) => scripts.run(defined[name], input));
  });
  const theirs = peer('ioredis defineCommand', (client) => {
    for (const [name, lua] of Object.entries(sources)) client.defineCommand(name, { lua });
    const defined = /** @type {Record<string, (...args: unknown[]) => Promise<unknown>>} */ (
      /** @type {unknown} */ (client)
    );
    return make((name, { keys, args }) => defined[name](keys.length, ...keys, ...args));
  });
  return [ours, ...theirs];
}

/** @param {string} lua @param {InputOf} inputOf */
const race = (lua, inputOf, rollback = true) =>
  contestantsFor({ bench: lua }, (run) => (i) => run('bench', inputOf(i)), rollback);

/** @type {InputOf} */
const order = (i) => ({ keys: KEYS, args: [buyer(i)] });
const [script, ...plain] = race(BUY, order);
/** @type {(id: string, title: string, rest: Partial<Row>) => Row} */
const sale = (id, title, rest) => ({
  id,
  title,
  beforeRound: restock,
  contestants: [script, ...plain],
  ...rest,
});

const watched = service(
  'TransactionService',
  (transactions) => (i) =>
    transactions.watch(
      [KEYS[0]],
      async (redis, tx) => {
        if (Number(await redis.get(KEYS[0])) < 1) throw new Error('Sold out');
        tx.sadd(KEYS[1], buyer(i)).decr(KEYS[0]);
      },
      { attempts: 1000 },
    ),
);

const [pipeline] = peer(
  'a bare pipeline, with no check',
  (client) => (i) => client.pipeline().sadd(KEYS[1], buyer(i)).decr(KEYS[0]).exec(),
);

/**
 * A script that writes to a key and then fails, at two sizes of that key.
 * @param {string} command
 * @param {(value: string) => string} add the Lua that adds a value to KEYS[1]
 * @returns {Row}
 */
function undo(command, add) {
  /** @param {string} key */
  const failing = (key) =>
    service('ScriptService', (scripts, { defineScript, ScriptError }) => {
      const lua = `${add('ARGV[1]')} return redis.error_reply('NO')`;
      const definition = defineScript({ name: 'undo', lua });
      /** @param {unknown} error */
      const expected = (error) => {
        if (!(error instanceof ScriptError)) throw error;
      };
      return (i) => scripts.run(definition, { keys: [key], args: [buyer(i)] }).catch(expected);
    });
  /** @param {Redis} client @param {string} key @param {number} size */
  const fill = (client, key, size) =>
    client.eval(`for i = 1, ${size} do ${add("'m' .. i")} end`, 1, key);
  return {
    id: `undo-${command.toLowerCase()}`,
    title: `undoing \`${command}\` at a million entries`,
    keepsData: true,
    beforeAll: (client) => Promise.all([fill(client, 'large', 1e6), fill(client, 'small', 1e3)]),
    contestants: [failing('large'), asRival(failing('small'), 'a thousand entries')],
  };
}

const STORE = "redis.call('SET', KEYS[1], ARGV[1]) return ARGV[1]";
const document = 'x'.repeat(16_384);
/** @type {InputOf} */
const large = (i) => ({ keys: [`doc:${i % 1000}`], args: [document] });
const FILL = "for i = 1, 100 do redis.call('HSET', KEYS[1], 'f' .. i, ARGV[1]) end return 1";
/** @type {InputOf} */
const wide = (i) => ({ keys: [`hash:${i % 1000}`], args: [i] });
const run = asRival(script, 'our run');

const TRANSFER = `
  local amount = tonumber(ARGV[1])
  local account = redis.call('HMGET', KEYS[1], 'balance', 'frozen')
  if account[2] or (account[1] or 0) - amount < -1e9 then return redis.error_reply('REFUSED') end
  local from = redis.call('HINCRBY', KEYS[1], 'balance', -amount)
  local to = redis.call('HINCRBY', KEYS[2], 'balance', amount)
  redis.call('RPUSH', KEYS[3], ARGV[2])
  return { from, to }`;
const account = names(10_000);
/** @type {InputOf} */
const transfer = (i) => ({
  keys: [`{bank}:${account(i)}`, `{bank}:${account(i + 1)}`, '{bank}:journal'],
  args: [1 + (i % 50), `transfer ${i}`],
});

const WINDOW = `
  redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', ARGV[1] - ARGV[2])
  local used = redis.call('ZCARD', KEYS[1])
  if used >= 100 then return 0 end
  redis.call('ZADD', KEYS[1], ARGV[1], ARGV[3])
  redis.call('PEXPIRE', KEYS[1], ARGV[2])
  return 100 - used`;
/** @type {InputOf} */
const hit = (i) => ({ keys: [`hits:${account(i)}`], args: [Date.now(), 60_000, `hit ${i}`] });

/**
 * Adds a job, takes one and completes it, with BullMQ's own scripts. The event stream is at its cap.
 * @type {(id: string, title: string, rollback: boolean) => Row}
 */
function bullmq(id, title, rollback) {
  const prefix = 'bull:{q}:';
  /** @param {string} list */
  const keysOf = (list) => list.split(' ').map((name) => prefix + name);
  const addKeys = keysOf('wait paused meta id completed delayed active events marker');
  const queue = 'wait active prioritized events stalled limiter delayed paused meta pc';
  const takeKeys = keysOf(`${queue} marker`);
  const worker = { token: 'w', lockDuration: 30_000, keepJobs: { count: 0 }, maxMetricsSize: '' };
  const [job, jobOptions, workerOptions] = [[prefix, '', 'mail', 1], { attempts: 0 }, worker].map(
    (value) => Buffer.from(pack(value)),
  );
  const sources = {
    addJob: addStandardJob.content,
    takeJob: moveToActive.content,
    finishJob: moveToFinished.content,
  };
  /** @type {(run: Run) => Operation} */
  const cycle = (run) => async () => {
    await run('addJob', { keys: addKeys, args: [job, '{"to":"ann"}', jobOptions] });
    const taken = await run('takeJob', {
      keys: takeKeys,
      args: [prefix, Date.now(), workerOptions],
    });
    const [, jobId] = /** @type {[unknown, string]} */ (taken);
    const status = await run('finishJob', {
      keys: keysOf(`${queue} completed ${jobId} metrics marker`),
      args: [jobId, Date.now(), 'returnvalue', 'null', 'completed', 0, prefix, workerOptions, ''],
    });
    if (status !== 0) throw new Error(`BullMQ did not finish the job: ${String(status)}`);
  };
  const fill =
    "for i = 1, 10000 do redis.call('XADD', KEYS[1], '*', 'event', 'old', 'jobId', i) end";
  return {
    id,
    title,
    beforeRound: (client) => client.eval(fill, 1, `${prefix}events`),
    contestants: contestantsFor(sources, cycle, rollback),
  };
}

/** @type {Row[]} */
export const scriptRows = [
  sale('script', 'stock script on one item, with rollback', {}),
  {
    id: 'script-transfer',
    title: 'transfer between two hashes, with a journal',
    contestants: race(TRANSFER, transfer),
  },
  {
    id: 'script-window',
    title: 'sliding window in a sorted set',
    contestants: race(WINDOW, hit),
  },
  sale('script-counter', 'stock script with no record of buyers', {
    contestants: race(TAKE, quantity),
  }),
  sale('script-multi', 'the same sale, by script and by `WATCH`/`MULTI`', {
    contestants: [script, asRival(watched, 'our WATCH/MULTI'), asReference(pipeline)],
  }),
  sale('script-cluster', 'stock script on a 3-node Cluster', { topology: 'cluster' }),
  sale('script-decorator', '`@AtomicScript`', {
    contestants: [
      decorated(
        ({ AtomicScript, defineScript }) => [
          AtomicScript(defineScript({ name: 'buy', lua: BUY }), {
            keys: () => KEYS,
            args: (user) => [String(user)],
          }),
        ],
        buyer,
      ),
      ...plain,
    ],
  }),
  {
    id: 'script-large',
    title: 'script with a 16 KiB argument and reply',
    contestants: race(STORE, large),
  },
  {
    id: 'script-wide',
    title: 'script with 100 writes',
    contestants: race(FILL, wide),
  },
  {
    id: 'script-large-no-rollback',
    title: 'script with a 16 KiB argument and reply, `rollback: false`',
    contestants: race(STORE, large, false),
  },
  {
    id: 'script-wide-no-rollback',
    title: 'script with 100 writes, `rollback: false`',
    contestants: race(FILL, wide, false),
  },
  {
    id: 'script-read',
    title: 'script that only reads 100 kB',
    beforeRound: (client) => client.set('page', 'x'.repeat(100_000)),
    contestants: race("return redis.call('GET', KEYS[1])", () => ({ keys: ['page'], args: [] })),
  },
  bullmq('script-bullmq', "a job through BullMQ's three scripts, on a full event stream", true),
  bullmq('script-bullmq-no-rollback', 'the same job, `rollback: false`', false),
  sale('run-once', '`runOnce`', {
    contestants: [
      service('ScriptService', (scripts, { defineScript }) => {
        const buy = defineScript({ name: 'buy', lua: BUY });
        return (i) => scripts.runOnce(buy, i, order(i));
      }),
      run,
    ],
  }),
  sale('compare-and-set', '`compareAndSet`', {
    contestants: [
      service('ScriptService', (scripts) => (i) => scripts.compareAndSet(buyer(i), null, 'taken')),
      run,
    ],
  }),
  undo('SADD', (value) => `redis.call('SADD', KEYS[1], ${value})`),
  undo('XADD', (value) => `redis.call('XADD', KEYS[1], '*', 'user', ${value})`),
  sale('script-crowd', 'stock script, 1,280 callers', {
    contestants: [{ ...script, callers: 1280 }, asRival(script, '128 callers')],
  }),
];
