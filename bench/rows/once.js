import { asRival, decorated, service } from '../contestants.js';

/** @import { Contestant, Operation, Row } from '../types.js' */

/** @typedef {(id: string, body: Record<string, unknown>) => Promise<boolean>} Charge whether it was a replay */

const REPLAYED_KEYS = 10_000;

/** @param {number} i */
const bodyOf = (i) => ({ amount: 1999, currency: 'EUR', card: `card_${i}` });
/** @param {string} id */
const small = (id) => ({ id, status: 'paid', amount: 1999 });
const receipt = 'x'.repeat(16_384);
/** @param {string} id */
const large = (id) => ({ ...small(id), receipt });

/**
 * The same two contestants under one load. Both store a fingerprint of the body, and the result.
 * @param {(charge: Charge) => Operation | Promise<Operation>} load
 * @returns {Contestant[]}
 */
function contestants(load, resultOf = small) {
  const ours = service('OnceService', (once) =>
    load(async (id, fingerprint) => {
      const { replayed } = await once.run(['charge', id], async () => resultOf(id), {
        fingerprint,
      });
      return replayed;
    }),
  );
  /** @type {Contestant['start']} */
  const start = async ({ addresses: [{ host, port }] }) => {
    const { Idempotency } = await import('@node-idempotency/core');
    const { RedisStorageAdapter } = await import('@node-idempotency/storage-adapter-redis');
    // Its client, node-redis, pipelines by itself.
    const storage = new RedisStorageAdapter({ url: `redis://${host}:${port}` });
    await storage.connect();
    const idempotency = new Idempotency(storage);
    return load(async (id, body) => {
      const request = { method: 'POST', path: '/', headers: { 'idempotency-key': id }, body };
      if (await idempotency.onRequest(request)) return true;
      await idempotency.onResponse(request, { body: resultOf(id) });
      return false;
    });
  };
  return [ours, { name: '@node-idempotency/core', role: 'peer', start }];
}

/** @param {Charge} charge @returns {Operation} */
const firstCalls = (charge) => async (i) => {
  if (await charge(`id${i}`, bodyOf(i))) throw new Error('A first call was replayed.');
};

/** @param {number} count @returns {(charge: Charge) => Promise<Operation>} */
const replays = (count) => async (charge) => {
  /** @param {number} i */
  const call = (i) => charge(`id${i % count}`, bodyOf(i % count));
  for (let from = 0; from < count; from += 100)
    await Promise.all(Array.from({ length: 100 }, (_, i) => call(from + i)));
  return async (i) => {
    if (!(await call(i))) throw new Error('A replay ran the work.');
  };
};

/** @param {(i: number) => number} keyOf */
const idempotent = (keyOf) =>
  decorated(
    ({ Idempotent }) => [
      Idempotent({ by: (i) => `id${Number(i)}`, fingerprint: (i) => bodyOf(Number(i)) }),
    ],
    keyOf,
    async (i) => small(`id${i}`),
  );

const [first, firstOfPeer] = contestants(firstCalls);
const [replay, replayOfPeer] = contestants(replays(REPLAYED_KEYS));

// With no scheduler to tell the time, each call is a tick of its own.
const tick = decorated(
  async ({ OncePerTick }) => [(await import('@nestjs/schedule')).Cron('* * * * *'), OncePerTick()],
  () => undefined,
);

/** @type {Row[]} */
export const onceRows = [
  { id: 'once', title: '`once.run`, a first call', lengthen: 2, contestants: [first, firstOfPeer] },
  {
    id: 'once-replay',
    title: '`once.run`, a replay',
    lengthen: 2,
    keepsData: true,
    contestants: [replay, replayOfPeer],
  },
  {
    id: 'once-large',
    title: '`once.run`, a first call with a 16 KiB result',
    contestants: contestants(firstCalls, large),
  },
  {
    id: 'once-large-replay',
    title: '`once.run`, a replay of 16 KiB',
    keepsData: true,
    contestants: contestants(replays(1000), large),
  },
  {
    id: 'once-decorator',
    title: '`@Idempotent` on a provider, a first call',
    contestants: [idempotent((i) => i), firstOfPeer],
  },
  {
    id: 'once-decorator-replay',
    title: '`@Idempotent` on a provider, a replay',
    keepsData: true,
    contestants: [idempotent((i) => i % REPLAYED_KEYS), replayOfPeer],
  },
  {
    id: 'once-tick',
    title: 'a tick of `@OncePerTick`',
    callers: 1,
    contestants: [tick, asRival(first, 'our `once.run`')],
  },
];
