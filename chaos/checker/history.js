export function groupBy(list, keyOf) {
  const groups = new Map();
  for (const item of list) {
    const key = keyOf(item);
    if (groups.has(key)) groups.get(key).push(item);
    else groups.set(key, [item]);
  }
  return groups;
}

/** The records of one scenario, and the verdicts on them. */
export class History {
  violations = [];
  /** How many breaches each fault that can cause them has excused. */
  excused = {};

  constructor(records) {
    this.byType = groupBy(records, ({ type }) => type);
    this.stalls = groupBy(this.all('stall'), ({ worker }) => worker);
  }

  all(type) {
    return this.byType.get(type) ?? [];
  }

  violate(rule, evidence) {
    this.violations.push({ rule, evidence });
  }

  excuse(reason) {
    this.excused[reason] = (this.excused[reason] ?? 0) + 1;
  }

  /** For how much of that span the worker's event loop stood still. */
  stalledMs(worker, from, to) {
    const share = (stall) => Math.max(0, Math.min(to, stall.to) - Math.max(from, stall.from));
    return (this.stalls.get(worker) ?? []).reduce((sum, stall) => sum + share(stall), 0);
  }

  /**
   * The faults that can have undone a write made between `start` and `end`, on their own slots:
   * - a wipe loses all that was written before it;
   * - a crash loses writes that needed no replica, from when the replica last had everything;
   * - a split, in which a primary lives on without its replica, loses those under 'auto' too.
   */
  lossesOf({ slot, start, end, replicas }) {
    return this.all('loss').filter(({ kind, slots, from, to }) => {
      if (start > to || slots?.every(([first, last]) => slot < first || slot > last)) return false;
      if (kind === 'wipe') return true;
      return end >= from && (replicas === 0 || (kind === 'split' && replicas === 'auto'));
    });
  }
}
