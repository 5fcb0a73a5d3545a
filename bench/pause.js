const never = new Int32Array(new SharedArrayBuffer(4));

/**
 * Stops the thread for `ms`, which unlike a timer's delay may be less than one.
 * @param {number} ms
 */
export const pause = (ms) => Atomics.wait(never, 0, 0, ms);
