import { Logger } from '@nestjs/common';
import type { ConnectionManager } from '../connection-manager.js';
import { now } from '../timers.js';

/** Each queue of the slot finds out by itself, and one line is enough. */
const QUIET_MS = 60_000;

const reportedAt = new WeakMap<ConnectionManager, Map<number, number>>();

/** A node serves no key of a slot that it neither owns nor imports, so no client can fetch them back. */
export function reportCalledOff(manager: ConnectionManager, slot: number): void {
  const slots = reportedAt.get(manager) ?? new Map<number, number>();
  if (now() - (slots.get(slot) ?? -Infinity) < QUIET_MS) return;
  reportedAt.set(manager, slots.set(slot, now()));
  new Logger('Interlock').error(
    `The migration of Cluster slot ${slot} was called off, and the keys that had reached the new ` +
      'node are out of reach: counts, once-records and your own. Open it again and finish it.',
  );
}
