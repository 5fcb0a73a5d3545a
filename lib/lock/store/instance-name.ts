import type { ConnectionManager } from '../../redis/connection-manager.js';
import { now } from '../../redis/timers.js';

/** Far longer than the time between two calls of `lapse`. */
const SPARE_MS = 30_000;

/**
 * Keeps this process's `instance` in Redis under the id that ends its tokens, until after its last
 * lease has ended. So a lock names its owner, even a dead one, and no call has to carry the name.
 */
export class InstanceName {
  /** A lease up to this long, begun before the next `lapse`, ends before the stored name does. */
  coveredMs = 0;
  private keptUntil = 0;

  constructor(
    private readonly manager: ConnectionManager,
    private readonly processId: string,
    private readonly instance: string,
  ) {}

  /** Has the next lease write the name again. Call every few seconds, and if Redis may have lost it. */
  lapse(): void {
    this.coveredMs = 0;
  }

  /** Call when a lease longer than `coveredMs` is asked for. */
  write(leaseMs: number): void {
    const { manager, processId, instance } = this;
    this.coveredMs = 2 * leaseMs;
    this.keptUntil = Math.max(this.keptUntil, now() + this.coveredMs + SPARE_MS);
    const ms = Math.ceil(this.keptUntil - now());
    const slot = manager.keys.baseSlotFor(processId);
    const key = manager.keys.keyIn(slot, `instance:${processId}`);
    const options = { repeatable: true, keys: [key] };
    // Without it an owner is shown by its id, which must not fail a lock.
    manager.main
      .use(slot, ({ client }) => client.set(key, instance, 'PX', ms), options)
      .catch(() => {});
  }
}
