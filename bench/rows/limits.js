import { asRival, decorated, names, nextOf, peer, service } from '../contestants.js';

/** @import { RateLimitPolicy } from 'nestjs-interlock' */
/** @import { MakeOperation } from '../contestants.js' */
/** @import { Contestant, Operation, Row } from '../types.js' */

const ALGORITHMS = /** @type {const} */ (['sliding-window', 'token-bucket', 'fixed-window']);
const NEVER_REACHED = 1e9;
/** @satisfies {RateLimitPolicy} */
const policy = { name: 'api', limit: NEVER_REACHED, window: /** @type {const} */ ('1m') };
const estimated = { ...policy, cost: 100 };
const many = names(10_000);
const one = () => 'user';

/** @param {Partial<RateLimitPolicy>} options @param {(i: number) => string} subject */
function ours(options, subject) {
  const varied = { ...policy, ...options };
  return service('RateLimitService', (limiter) => (i) => limiter.consume(varied, subject(i)));
}

/**
 * rate-limiter-flexible rejects with its result to deny, and with an Error to fail.
 * @param {unknown} reason
 */
function rethrowFailure(reason) {
  if (reason instanceof Error) throw reason;
}

/** @typedef {(store: { storeClient: unknown, useRedisPackage?: boolean }) => Promise<Operation>} MakeLimiter */

/**
 * rate-limiter-flexible takes either client. With many callers it is fastest on node-redis, which
 * always pipelines.
 * @param {string} name
 * @param {MakeLimiter} make
 * @returns {Contestant[]}
 */
function onEitherClient(name, make) {
  /** @type {Contestant['start']} */
  const start = async ({ addresses: [socket] }) => {
    const { createClient } = await import('redis');
    return make({ storeClient: await createClient({ socket }).connect(), useRedisPackage: true });
  };
  const [onIoredis] = peer(name, (storeClient) => make({ storeClient }));
  return [onIoredis, { name: `${name} on node-redis`, role: 'peer', start }];
}

/** @param {(i: number) => string} subject @returns {MakeLimiter} */
function limiterFor(
  subject,
  { points = NEVER_REACHED, duration = 60, inMemoryBlockOnConsumed = 0 } = {},
) {
  return async (store) => {
    const { RateLimiterRedis } = await import('rate-limiter-flexible');
    const limiter = new RateLimiterRedis({ ...store, points, duration, inMemoryBlockOnConsumed });
    if (points === NEVER_REACHED) return (i) => limiter.consume(subject(i));
    return (i) => limiter.consume(subject(i)).catch(rethrowFailure);
  };
}

/** @param {Parameters<typeof limiterFor>} setting */
const flexible = (...setting) => onEitherClient('rate-limiter-flexible', limiterFor(...setting));

const STACK = [1, 60, 3600];

const stacked = service('RateLimitService', (limiter) => {
  const policies = STACK.map((seconds) => ({
    name: `per${seconds}`,
    limit: NEVER_REACHED,
    window: seconds * 1000,
  }));
  return (i) => {
    const subject = many(i);
    return limiter.consumeAll(policies.map((policy) => ({ policy, subject })));
  };
});

const union = onEitherClient('RateLimiterUnion', async (store) => {
  const { RateLimiterRedis, RateLimiterUnion } = await import('rate-limiter-flexible');
  const limiters = STACK.map(
    (duration) =>
      new RateLimiterRedis({
        ...store,
        points: NEVER_REACHED,
        duration,
        keyPrefix: `per${duration}`,
      }),
  );
  const limiter = new RateLimiterUnion(...limiters);
  return (i) => limiter.consume(many(i));
});

const consume = asRival(ours({}, many), 'our consume');

/** @param {string} id @param {string} title @param {MakeOperation<'RateLimitService'>} make */
function feature(id, title, make) {
  return { id, title, contestants: [service('RateLimitService', make), consume] };
}

/** @param {number} count @returns {Row} */
function listing(count) {
  const contestant = service('RateLimitService', async (limiter) => {
    await Promise.all(Array.from({ length: count }, (_, i) => limiter.block(policy, i, '1h')));
    return nextOf(() => limiter.limited());
  });
  return {
    id: `limited-${count}`,
    title: `each item of \`limited\`, with ${count.toLocaleString('en-US')} subjects`,
    callers: 1,
    keepsData: true,
    contestants: [contestant],
  };
}

/** @type {Row[]} */
export const limitRows = [
  ...ALGORITHMS.map((algorithm) => ({
    id: algorithm,
    title: `${algorithm.replace('-', ' ')}, 10,000 subjects`,
    contestants: [ours({ algorithm }, many), ...flexible(many)],
  })),
  {
    id: 'limit-hot',
    title: 'limit, one subject, admitted',
    contestants: [ours({}, one), ...flexible(one)],
  },
  {
    id: 'limit-flood',
    title: 'flood of denied calls on one subject',
    callers: 8,
    contestants: [
      ours({ limit: 10 }, one),
      ...flexible(one, { points: 10, inMemoryBlockOnConsumed: 10 }),
    ],
  },
  { id: 'limit-stack', title: 'three stacked limits', contestants: [stacked, ...union] },
  {
    id: 'limit-cluster',
    title: 'limit on a 3-node Cluster',
    topology: 'cluster',
    contestants: [
      ours({}, many),
      ...peer('rate-limiter-flexible', (storeClient) => limiterFor(many)({ storeClient })),
    ],
  },
  {
    id: 'limit-calendar',
    title: 'calendar window, 10,000 subjects',
    contestants: [
      ours({ window: { calendar: 'month', timeZone: 'Asia/Tokyo' } }, many),
      asRival(ours({ algorithm: 'fixed-window' }, many), 'our fixed window'),
    ],
  },
  feature(
    'settle',
    '`consume` and `settle`, half of them over the estimate',
    (limiter) => async (i) =>
      limiter.settle(await limiter.consume(estimated, many(i)), (i * 37) % 200),
  ),
  {
    id: 'limit-full',
    title: 'sliding window with all its 64 steps in use, 1,000 subjects',
    lengthen: 2,
    contestants: [ours({ window: '1s' }, names(1000)), ...flexible(names(1000), { duration: 1 })],
  },
  {
    id: 'limit-decorator',
    title: '`@RateLimited` on a provider',
    contestants: [
      decorated(
        ({ RateLimited }) => [RateLimited({ ...policy, by: (user) => String(user) })],
        many,
      ),
      ...flexible(many),
    ],
  },
  {
    id: 'limit-failures',
    title: "`count: 'failures'` on a provider, all calls good",
    contestants: [
      decorated(
        ({ RateLimited }) => [RateLimited({ ...policy, count: 'failures', by: String })],
        many,
      ),
      consume,
    ],
  },
  {
    id: 'limit-concurrency',
    title: '`@ConcurrencyLimited` on a provider',
    contestants: [
      decorated(({ ConcurrencyLimited }) => [ConcurrencyLimited({ limit: 10, by: String })], many),
      consume,
    ],
  },
  feature('peek', '`peek`', (limiter) => (i) => limiter.peek(policy, many(i))),
  feature('take', '`take`', (limiter) => (i) => limiter.take(policy, many(i))),
  feature(
    'refund',
    '`consume` and `refund`',
    (limiter) => async (i) => limiter.refund(await limiter.consume(policy, many(i))),
  ),
  feature('block', '`block`', (limiter) => (i) => limiter.block(policy, many(i), '1m')),
  feature('reset', '`reset`', (limiter) => (i) => limiter.reset(policy, many(i))),
  feature('limit-long', 'limit, subjects of 4 KiB', (limiter) => {
    const padding = 'x'.repeat(4096);
    return (i) => limiter.consume(policy, [many(i), padding]);
  }),
  ...[100, 10_000].map(listing),
  {
    id: 'limit-million',
    title: 'limit, 1,000,000 subjects',
    keepsData: true,
    lengthen: 2,
    contestants: [ours({ name: 'wide' }, names(1_000_000)), asRival(consume, '10,000 subjects')],
  },
];
