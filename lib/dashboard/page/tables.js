// What each table shows. A column is a heading, a row's text, and the cell's class.
import { duration, number } from './dom.js';

function ownersOf({ instances, holders }) {
  const more = instances.length > 3 ? ` and ${instances.length - 3} more` : '';
  return instances.slice(0, 3).join(', ') + more + (holders > 1 ? ` (${holders} holders)` : '');
}

const locks = {
  name: 'locks',
  title: 'Held locks',
  scope: 'All instances',
  none: 'No lock is held.',
  order: (a, b) => b.waiting - a.waiting || b.ageMs - a.ageMs,
  columns: [
    ['Key', (row) => row.label, () => 'key'],
    ['Owner', ownersOf, () => 'wide'],
    ['Mode', (row) => (row.permits ? `${row.permitsUsed} of ${row.permits} permits` : row.mode)],
    ['Held for', (row) => duration(row.ageMs)],
    ['Waiting', (row) => number(row.waiting), (row) => (row.waiting > 0 ? 'warn' : 'quiet')],
    ['Lease left', (row) => duration(row.ttlMs), () => 'quiet'],
  ],
  action: {
    name: 'release',
    verb: 'Release',
    question: 'Release this lock?',
    effect: (row) =>
      `It is taken from ${ownersOf(row)}, and the next waiter gets it. Work that ignores its ` +
      'signal goes on, and may overlap with the next holder.',
    body: (row) => ({ key: row.key, fence: row.oldestFence }),
    done: 'The lock was released.',
    missing: 'The lock was already free.',
  },
};

const limited = {
  name: 'limited',
  title: 'Limited subjects',
  scope: 'All instances',
  none: 'Nobody is limited or blocked.',
  order: (a, b) => b.blocked - a.blocked || b.retryAfterMs - a.retryAfterMs,
  columns: [
    ['Subject', (row) => (row.label === '[]' ? '[] (all callers)' : row.label), () => 'key'],
    ['Limit', (row) => row.nameLabel, () => 'wide'],
    ['Window', (row) => row.window, () => 'quiet'],
    [
      'State',
      (row) => (row.blocked ? 'Blocked' : 'Limited'),
      (row) => (row.blocked ? 'bad' : 'warn'),
    ],
    ['Retry in', (row) => duration(row.retryAfterMs)],
  ],
  action: {
    name: 'reset',
    verb: 'Reset',
    question: 'Reset this subject?',
    effect: (row) =>
      `Its counts under ${row.nameLabel} go back to zero, in every window, and any block is lifted.`,
    body: ({ name, subject }) => ({ name, subject }),
    done: 'The subject was reset.',
    missing: 'The subject had no count left.',
  },
};

const abandoned = {
  name: 'abandoned',
  title: 'Abandoned runs',
  scope: 'All instances',
  none: 'No process has died in a run.',
  order: (a, b) => a.abandonedMs - b.abandonedMs,
  columns: [
    ['Key', (row) => row.label, () => 'key'],
    ['Started', (row) => `${duration(row.startedMs)} ago`],
    ['Abandoned', (row) => `${duration(row.abandonedMs)} ago`],
    ['Attempt', (row) => number(row.attempt)],
  ],
  action: {
    name: 'forget',
    verb: 'Forget',
    question: 'Forget this run?',
    effect: () =>
      'The next call with this key does the work again. Make sure first that the dead run did ' +
      'not finish it.',
    body: ({ key }) => ({ key }),
    done: 'The run was forgotten.',
    missing: 'The run is no longer abandoned.',
  },
};

const scripts = {
  name: 'scripts',
  title: 'Scripts',
  scope: 'This instance only',
  none: 'No script is loaded.',
  order: (a, b) => b.slowRuns - a.slowRuns || a.label.localeCompare(b.label),
  columns: [
    ['Name', (row) => row.label, () => 'key'],
    ['Kind', (row) => row.kind],
    ['SHA-1', (row) => row.sha?.slice(0, 10) ?? '–', () => 'quiet'],
    ['Slow runs', (row) => number(row.slowRuns), (row) => (row.slowRuns > 0 ? 'warn' : 'quiet')],
    ['Slowest', (row) => (row.slowRuns > 0 ? duration(row.slowestMs) : '–')],
  ],
};

export const TABLES = [locks, limited, abandoned, scripts];
