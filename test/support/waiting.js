import { setTimeout as sleep } from 'node:timers/promises';

export { sleep };

/** Polls until `condition` gives something truthy, and returns that. */
export async function until(condition, timeoutMs = 10_000) {
  const deadline = performance.now() + timeoutMs;
  for (;;) {
    const value = await condition();
    if (value) return value;
    if (performance.now() > deadline) throw new Error(`Timed out waiting for ${condition}`);
    await sleep(5);
  }
}

/** A promise with its `resolve` attached. */
export function gate() {
  let open;
  return Object.assign(new Promise((resolve) => (open = resolve)), { open });
}

/** Blocks the event loop. */
export function stall(ms) {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);
}

/** The error that `promise` rejects with. */
export function failureOf(promise) {
  return promise.then(
    (value) => Promise.reject(new Error(`Expected a rejection, got ${value}`)),
    (error) => error,
  );
}
