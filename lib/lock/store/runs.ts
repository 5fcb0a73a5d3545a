import type { LockOperation } from './lock.operation.js';

/**
 * Writes operations in runs of like ones, as `lua/lock.lua` describes them.
 * @param shared The keys that several of them name, with their indexes in KEYS.
 */
export function encodeRuns(
  operations: readonly LockOperation[],
  shared: ReadonlyMap<string, number>,
): string {
  const indexOf = (key: string) => (shared.size > 0 && shared.get(key)) || '';
  let text = '';
  for (let at = 0; at < operations.length;) {
    const { action, key, ms, extra } = operations[at]!;
    const index = indexOf(key);
    const first = at;
    let tokens = '';
    for (let one; (one = operations[at]); at++) {
      if (one.action !== action || one.ms !== ms || one.extra !== extra) break;
      if (indexOf(one.key) !== index) break;
      tokens += `${one.token}\0`;
    }
    text += `${action}\0${ms}\0${extra}\0${index}\0${at - first}\0${tokens}`;
  }
  return text;
}
