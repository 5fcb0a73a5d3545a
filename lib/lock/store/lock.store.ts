import type { LockOperation } from './lock.operation.js';

export interface StoreListener {
  /** The lock is reserved for the waiter with this token. */
  woken(token: string): void;
  /** A connection came back, perhaps to a server that has lost its data. */
  reconnected(): void;
}

/** Where locks are kept: one deployment, a quorum of them, or memory in a test. */
export abstract class LockStore {
  /** Never calls the operation back before it returns, unless to fail it. */
  abstract send(operation: LockOperation): void;
  abstract attach(processId: string, listener: StoreListener): void;
  /** Someone waits in a queue. `ready` is called each time that wake-ups begin to arrive. */
  abstract listen(ready: () => void): void;
  /** A waiter found its reservation with no wake-up. */
  abstract missedWakeUp(): void;
  abstract open(countsReplicas: boolean): Promise<void>;
}
