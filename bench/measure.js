/** @import { Operation, Round } from './types.js' */

const MAX_SAMPLES = 1 << 20;
const samples = new Float32Array(MAX_SAMPLES);

/**
 * Has `callers` loops call `operation` back to back for `ms`, each with a number of its own.
 * @param {Operation} operation
 * @param {Round & { first?: number }} round
 */
export async function measure(operation, { callers, ms, calls = Infinity, first = 0 }) {
  const startedAt = performance.now();
  const endsAt = startedAt + ms;
  let next = first;
  let count = 0;
  let longestMs = 0;

  async function caller() {
    for (let before = performance.now(); before < endsAt && count < calls;) {
      await operation(next++);
      const after = performance.now();
      samples[count++ % MAX_SAMPLES] = after - before;
      longestMs = Math.max(longestMs, after - before);
      before = after;
    }
  }

  await Promise.all(Array.from({ length: callers }, caller));
  const seconds = (performance.now() - startedAt) / 1000;
  const sorted = samples.subarray(0, Math.min(count, MAX_SAMPLES)).sort();
  return { count, seconds, longestMs, p99Ms: sorted[Math.floor(sorted.length * 0.99)] };
}
