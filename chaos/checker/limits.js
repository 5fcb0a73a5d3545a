import { LIMIT } from '../terms.js';
import { groupBy } from './history.js';

/** Redis's wall clock may be slewed against the monotonic one. */
const CLOCK_MS = 1;

/** Calls that began and ended within one window were surely decided within it. */
function checkSubject(history, admitted) {
  admitted.sort((a, b) => a.start - b.start);
  for (const [i, first] of admitted.entries()) {
    const closesAt = first.start + LIMIT.window - CLOCK_MS;
    const inside = [];
    for (let j = i; admitted[j]?.start < closesAt; j++) {
      if (admitted[j].end < closesAt) inside.push(admitted[j]);
    }
    if (inside.length <= LIMIT.limit) continue;
    const forgotten = (call) => history.lossesOf(call).some(({ from }) => from < closesAt);
    const counted = inside.filter((call) => !forgotten(call));
    if (counted.length > LIMIT.limit) history.violate('limit exceeded', counted);
    else history.excuse('window over its limit after lost data');
  }
}

export function checkLimits(history) {
  const admitted = history
    .all('call')
    .filter(({ subjects, outcome }) => subjects && outcome === 'ok')
    .flatMap(({ subjects, start, end }) =>
      subjects.map((subject) => ({ ...subject, start, end, replicas: 0 })),
    );
  for (const calls of groupBy(admitted, ({ name }) => name).values()) checkSubject(history, calls);
}
