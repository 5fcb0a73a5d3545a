import { LEASE, LONG_LEASE, PAUSE } from '../parameters.js';
import { groupBy } from './history.js';

/** @import { RecordOf } from '../records.js' */
/** @import { History } from './history.js' */

/** @typedef {RecordOf<'hold'> & { to: number, lost?: boolean }} Hold `to` is when it was released, signalled or killed */

/** What a process may take, once its event loop runs again, to get to its timers. */
const WAKING_MS = 50;
/** What a holder may take to find a dead connection, make a new one, and put its lock back. */
const RETURN_MS = 1000;

/**
 * @param {History} history
 * @returns {Hold[]}
 */
function holdsOf(history) {
  /** @param {{ worker: string, id: number }} record */
  const idOf = ({ worker, id }) => `${worker}/${id}`;
  const ends = new Map(history.all('unhold').map((end) => [idOf(end), end]));
  const deaths = new Map(history.all('killed').map(({ worker, at }) => [worker, at]));
  /** @param {RecordOf<'hold'>} hold */
  const endOf = (hold) => ends.get(idOf(hold))?.to ?? deaths.get(hold.worker) ?? Infinity;
  return history
    .all('hold')
    .map((hold) => ({ ...hold, to: endOf(hold), lost: ends.get(idOf(hold))?.lost }));
}

/**
 * Why `older` may still have believed in its lock when `newer` got it, if there is a reason.
 * @param {History} history
 * @param {Hold} older
 * @param {Hold} newer
 */
function excuseFor(history, older, newer) {
  /** @param {number} from */
  const stalled = (from) => history.stalledMs(older.worker, from, older.to);
  const couldExpire = newer.from >= older.start + (older.lease ?? LEASE);
  // The newer hold may begin while the older one's process is waking.
  const asleep = stalled(newer.from - WAKING_MS) > Math.max(0, older.to - newer.from - WAKING_MS);
  if (couldExpire && asleep) return 'overlap with a paused holder';

  const write = { slot: older.slot, start: older.start, end: older.to };
  for (const { from, to, backAt = to } of history.lossesOf('locks', write)) {
    const told = older.to - stalled(to) <= to + (older.lease ?? LEASE);
    if (newer.from < from || !told) continue;
    if (history.absentMs(older.worker, backAt, backAt + PAUSE) > PAUSE - RETURN_MS)
      return 'overlap with a holder that could not reach the server after lost data';
    /** @param {RecordOf<'boot'>} boot */
    const isNew = (boot) => boot.worker === newer.worker && boot.to > from;
    if (newer.from < backAt + PAUSE && history.all('boot').some(isNew))
      return 'overlap with a process that booted just after lost data';
  }
}

/** @param {Hold[]} others @param {Hold} hold */
function conflicts(others, hold) {
  if (!hold.permits) return others.some(({ mode }) => mode !== 'read' || hold.mode !== 'read');
  return others.reduce((sum, { weight = 1 }) => sum + weight, hold.weight ?? 1) > hold.permits;
}

/**
 * In the order of their fences, each holder must find the earlier ones gone, or room beside them.
 * @param {History} history
 * @param {Hold[]} holds
 */
function checkExclusion(history, holds) {
  /** @type {Hold[]} */
  let live = [];
  for (const hold of holds) {
    live = live.filter(({ to }) => to > hold.from);
    if (conflicts(live, hold)) {
      const excuses = live.map((older) => excuseFor(history, older, hold));
      const rivals = live.filter((_, i) => !excuses[i]);
      const rule = rivals.some(({ from }) => from < hold.to) ? 'two holders' : 'falling fence';
      if (conflicts(rivals, hold)) history.violate(rule, [...rivals, hold]);
      else history.excuse(String(excuses.find(Boolean)));
    }
    live.push(hold);
  }
}

/**
 * Nothing excuses a fence that repeats, or that is below one granted before its call began.
 * @param {History} history
 * @param {Hold[]} holds
 */
function checkFences(history, holds) {
  /** @type {Hold | undefined} */
  let latest;
  for (const [i, hold] of holds.entries()) {
    if (hold.fence === holds[i - 1]?.fence) history.violate('repeated fence', [holds[i - 1], hold]);
    if (latest && latest.start > hold.from) history.violate('falling fence', [hold, latest]);
    if (!latest || hold.start > latest.start) latest = hold;
  }
}

/**
 * Empty restarts alone cost no holder its lock, if its lease outlasts them and their pause.
 * @param {History} history
 * @param {Hold} hold
 */
function checkKept(history, hold) {
  const { lost, lease = LEASE, worker, start, to } = hold;
  if (!lost || lease < LONG_LEASE || history.stalledMs(worker, start, to) > PAUSE - RETURN_MS)
    return;
  const wiped = history.lossesOf('locks', { ...hold, end: to }).some(({ from }) => from < to);
  const faults = history
    .all('fault')
    .filter((fault) => fault.from < to && fault.to > start - PAUSE);
  if (wiped && faults.every(({ name }) => name.includes('restart')))
    history.violate('lock lost in a restart', hold);
}

/** @param {History} history */
export function checkLocks(history) {
  for (const record of history.all('left behind')) history.violate('lock left behind', record);
  for (const holds of groupBy(holdsOf(history), ({ key }) => key).values()) {
    holds.sort((a, b) => a.fence - b.fence);
    checkFences(history, holds);
    checkExclusion(history, holds);
    for (const hold of holds) checkKept(history, hold);
  }
}
