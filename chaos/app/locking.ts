import { setTimeout as sleep } from 'node:timers/promises';
import type { Key, Lock } from 'nestjs-interlock';
import { LONG_LEASE, now, PERMITS } from '../parameters.js';
import type { HoldOptions, Result } from '../records.js';
import type { Caller, Context } from './context.js';
import { outcomeOf } from './history.js';

/** The callers that take locks. Each gives the outcome of one call. */
export function lockCallers({
  locks,
  keys,
  history,
  random,
  settings,
  keepsLocks,
  stopping,
}: Context): Caller[] {
  let holds = 0;

  /** Records from when until when the lock's signal is live, and gives the way to end that. */
  function recordHold(lock: Lock, start: number, options: HoldOptions) {
    const from = now();
    const { fence, signal } = lock;
    const key = String(lock.key);
    if (signal.aborted) return () => {};
    const [id, slot] = [holds++, keys.baseSlotFor(key)];
    history.addNow({ type: 'hold', id, key, slot, fence, start, from, ...options });
    const end = () => {
      signal.removeEventListener('abort', end);
      history.addNow({ type: 'unhold', id, to: now(), lost: signal.aborted });
    };
    signal.addEventListener('abort', end);
    return () => signal.aborted || end();
  }

  async function hold(names: Key[], workMs: number, options: HoldOptions = {}) {
    const start = now();
    let call: { kind: 'acquire' | 'release'; start: number } = { kind: 'acquire', start };
    const work = async (held: Lock[]) => {
      history.add({ type: 'call', ...call, end: now(), outcome: 'ok' });
      const endings = held.map((lock) => recordHold(lock, start, options));
      const endsAt = now() + workMs;
      await sleep(Math.min(workMs, 10));
      const works = () => keepsLocks() || (now() < endsAt && !stopping());
      while (works() && !held[0].signal.aborted) await sleep(10);
      // A long lease is seldom renewed, so its holder may not have learnt of a loss yet.
      if (options.lease === LONG_LEASE) await held[0].extend(LONG_LEASE).catch(() => {});
      for (const end of endings) end();
      call = { kind: 'release', start: now() };
    };
    const result = await locks
      .withLocks(names, work, options)
      .then((): Result => ({ outcome: 'ok' }), outcomeOf);
    history.add({ type: 'call', ...call, end: now(), ...result });
    return result.outcome;
  }

  const exclusive = (name: string, count: number, workMs: () => number) => () =>
    hold([[name, random.below(count)]], workMs());
  /** Its holder is still at work when a pause after lost data ends. */
  const lasting = () => hold([['lasting', random.below(2)]], 4000, { lease: LONG_LEASE });
  /** Nobody else asks for it, and it does not run out: the audit finds it if it is not freed. */
  let taken = 0;
  const own = () => hold([['own', settings.worker, taken++]], 0, { lease: 3_600_000 });
  const brief = () => random.below(3);
  /** Its lease is just long enough for a waiter to start on the message that wakes it. */
  const direct = () => hold([['direct', random.below(2)]], brief(), { lease: 2000 });
  const pair = () => random.shuffle([0, 1, 2, 3, 4, 5]).slice(0, 2);
  const transfer = () =>
    hold(
      pair().map((n) => ['account', n]),
      brief(),
    );
  const readOrWrite = () => hold(['page'], brief(), { mode: random.below(4) ? 'read' : 'write' });
  const share = () => hold(['pool'], brief(), { permits: PERMITS, weight: 1 + random.below(2) });
  const shared: Caller[] = [
    [2, readOrWrite],
    [2, share],
  ];
  return [
    [4, exclusive('hot', 4, brief)],
    [4, direct],
    [24, exclusive('item', 200, brief)],
    [1, exclusive('long', 2, () => 500 + random.below(800))],
    [2, lasting],
    [2, own],
    [1, transfer],
    ...(settings.quorum ? [] : shared),
  ];
}
