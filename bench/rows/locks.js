import { setTimeout as sleep } from 'node:timers/promises';
import { asRival, decorated, names, nextOf, peer, service } from '../contestants.js';

/** @import { LockOptions } from 'nestjs-interlock' */
/** @import { Client, MakeOperation } from '../contestants.js' */
/** @import { Row } from '../types.js' */

/** @typedef {(i: number) => string} KeyOf */
/** @typedef {() => Promise<void>} Work */
/** @typedef {{ acquire(): Promise<void>, release(): Promise<void> }} PeerLock */

const many = names(10_000);
const one = () => 'hot';
const nothing = async () => {};
const oneMillisecond = () => sleep(1);
const WAIT_MS = 60_000;
const DEFAULT_RETRY_MS = 10;

/** @param {KeyOf} key @param {LockOptions} [options] @param {Work} work */
function ours(key, options, work = nothing) {
  return service('LockService', (locks) => (i) => locks.withLock(key(i), work, options));
}

/**
 * @param {(exports: typeof import('redis-semaphore'), client: Client, clients: Client[]) => (i: number) => PeerLock} make
 * @param {Work} work
 */
function semaphorePeer(make, work = nothing, name = 'redis-semaphore') {
  return peer(name, async (client, clients) => {
    const lockFor = make(await import('redis-semaphore'), client, clients);
    return async (i) => {
      const lock = lockFor(i);
      await lock.acquire();
      try {
        await work();
      } finally {
        await lock.release();
      }
    };
  });
}

/** @param {KeyOf} key @param {Work} [work] */
function mutex(key, work, retryInterval = DEFAULT_RETRY_MS) {
  return semaphorePeer(
    ({ Mutex }, client) =>
      (i) =>
        new Mutex(client, key(i), { acquireTimeout: WAIT_MS, retryInterval }),
    work,
    retryInterval === DEFAULT_RETRY_MS ? undefined : `redis-semaphore, ${retryInterval} ms retries`,
  );
}

/** @param {(i: number) => string[]} keys @param {Work} work */
function redlock(keys, work = nothing) {
  return peer('@sesamecare-oss/redlock', async (_client, clients) => {
    const { Redlock } = await import('@sesamecare-oss/redlock');
    const manager = new Redlock(clients, { retryCount: -1, retryDelay: 10, retryJitter: 5 });
    return (i) => manager.using(keys(i), 30_000, work);
  });
}

/** @param {KeyOf} key @param {number} size */
const semaphore = (key, size) =>
  semaphorePeer(
    ({ Semaphore }, client) =>
      (i) =>
        new Semaphore(client, key(i), size),
  );
/** Auto-pipelining only delays a lock that passes from hand to hand, so it is left out here. */
const contenders = [
  ours(one, undefined, oneMillisecond),
  mutex(one, oneMillisecond)[0],
  mutex(one, oneMillisecond, 1)[0],
  redlock(() => [one()], oneMillisecond)[0],
];
/** @param {number} i */
const three = (i) => [many(3 * i), many(3 * i + 1), many(3 * i + 2)];
const exclusive = asRival(ours(many), 'our exclusive lock');

/** @param {string} id @param {string} title @param {MakeOperation<'LockService'>} make */
function feature(id, title, make) {
  return { id, title, contestants: [service('LockService', make), exclusive] };
}

/** @param {number} count @returns {Row} */
function listing(count) {
  const contestant = service('LockService', async (locks) => {
    await Promise.all(Array.from({ length: count }, (_, i) => locks.acquire(['held', i])));
    return nextOf(() => locks.list());
  });
  return {
    id: `list-${count}`,
    title: `each item of \`list\`, with ${count.toLocaleString('en-US')} locks`,
    callers: 1,
    keepsData: true,
    contestants: [contestant],
  };
}

/** @type {Row[]} */
export const lockRows = [
  {
    id: 'lock',
    title: '`withLock`, 10,000 keys',
    contestants: [ours(many), ...mutex(many), ...redlock((i) => [many(i)])],
  },
  {
    id: 'lock-decorator',
    title: '`@Locked`, 10,000 keys',
    contestants: [
      decorated(({ Locked }) => [Locked('user', { by: (id) => String(id) })], many),
      ...mutex(many),
    ],
  },
  {
    id: 'lock-contended',
    title: '4 processes on one lock, 1 ms of work',
    callers: 64,
    processes: 4,
    lengthen: 3,
    contestants: contenders,
  },
  {
    id: 'lock-contended-distant',
    title: '3 processes on one lock, 1 ms of work, 2 ms away',
    topology: 'distant',
    callers: 24,
    processes: 3,
    lengthen: 3,
    contestants: contenders,
  },
  {
    id: 'semaphore',
    title: 'semaphore, 10,000 keys',
    contestants: [ours(many, { permits: 10 }), ...semaphore(many, 10)],
  },
  {
    id: 'semaphore-hot',
    title: 'semaphore, one key',
    contestants: [ours(one, { permits: 2000 }), ...semaphore(one, 2000)],
  },
  {
    id: 'read',
    title: 'read lock, 10,000 keys',
    contestants: [ours(many, { mode: 'read' }), exclusive],
  },
  {
    id: 'read-hot',
    title: 'read lock, one key',
    contestants: [ours(one, { mode: 'read' }), exclusive],
  },
  {
    id: 'multi-lock',
    title: '`withLocks`, three keys',
    contestants: [
      service('LockService', (locks) => (i) => locks.withLocks(three(i), nothing)),
      ...redlock(three),
    ],
  },
  {
    id: 'redlock',
    title: 'Redlock on three servers',
    topology: 'quorum',
    contestants: [
      ours(many),
      ...semaphorePeer(
        ({ RedlockMutex }, _client, clients) =>
          (i) =>
            new RedlockMutex(clients, many(i)),
      ),
      ...redlock((i) => [many(i)]),
    ],
  },
  {
    id: 'lock-cluster',
    title: 'lock on a 3-node Cluster',
    topology: 'cluster',
    contestants: [ours(many), ...mutex(many)],
  },
  feature(
    'acquire',
    '`acquire` and `release`',
    (locks) => async (i) => (await locks.acquire(many(i))).release(),
  ),
  feature(
    'lock-signal',
    '`withLock` that reads its `signal`',
    (locks) => (i) => locks.withLock(many(i), (lock) => lock.signal),
  ),
  feature(
    'reentry',
    '`withLock` with a re-entry',
    (locks) => (i) =>
      locks.withLock(many(i), () => locks.withLock(many(i), nothing), { reentrant: true }),
  ),
  feature(
    'extend',
    '`withLock` with an `extend`',
    (locks) => (i) => locks.withLock(many(i), (lock) => lock.extend('1m')),
  ),
  feature(
    'hand-over',
    '`handOver` and `withAdopted`',
    (locks) => async (i) =>
      locks.withAdopted(await (await locks.acquire(many(i))).handOver(), nothing),
  ),
  feature(
    'busy',
    '`tryAcquire` on a busy lock',
    (locks) => () => locks.tryAcquire('busy', { renew: false }),
  ),
  feature('inspect', '`inspect`', (locks) => (i) => locks.inspect(many(i))),
  ...[100, 10_000].map(listing),
  {
    id: 'waiters',
    title: '1,000 waiters on one key',
    contestants: [
      { ...ours(one), callers: 1000 },
      { ...asRival(ours(one), '100 waiters'), callers: 100 },
    ],
  },
  {
    id: 'lock-held',
    title: 'lock, with 100,000 others held',
    keepsData: true,
    contestants: [
      service('LockService', async (locks) => {
        await Promise.all(Array.from({ length: 100_000 }, (_, i) => locks.acquire(['held', i])));
        return (i) => locks.withLock(many(i), nothing);
      }),
      asRival(exclusive, 'none held'),
    ],
  },
];
