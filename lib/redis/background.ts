import { clearInterval, setInterval } from 'node:timers';
import type { ConnectionManager } from './connection-manager.js';
import { shared } from './timers.js';

/** Background work, which keeps no process alive and ends with the connections. */
export function repeatUntilClosed(manager: ConnectionManager, ms: number, work: () => void): void {
  const timer = shared(() => setInterval(work, ms).unref());
  manager.onClose(() => clearInterval(timer));
}

/** The slots to visit in this round, at most `perRound`, so that successive rounds visit them all. */
export function slotsInRound(slots: readonly number[], perRound: number, round: number): number[] {
  const stride = Math.ceil(slots.length / perRound);
  return slots.filter((_, i) => i % stride === round % stride);
}
