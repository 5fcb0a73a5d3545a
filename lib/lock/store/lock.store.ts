import type { Replicas } from '../../common/checks.js';
import type { LockDirectory } from './directory.js';
import type { LockOperation } from './lock.operation.js';
import type { WakeUps } from './wake-ups.js';

/** The app's side of a store. */
export interface StoreListener {
  /** Whether the app holds any lock. */
  holding(): boolean;
  /** The lock is reserved for the waiter with this token. */
  woken(token: string, fence?: number): void;
  /** The locks of these holders have been taken away. */
  revoked(tokens: ReadonlySet<string>): void;
  /** Data or messages may have been lost: waiters and the oldest `count` holders are to ask again. */
  recheck(count?: number): void;
}

/** Several listeners as one. Once-runs hear the same server as locks do. */
export class StoreListeners implements StoreListener {
  readonly all: StoreListener[] = [];

  holding(): boolean {
    return this.all.some((listener) => listener.holding());
  }

  woken(token: string, fence?: number): void {
    for (const listener of this.all) listener.woken(token, fence);
  }

  revoked(tokens: ReadonlySet<string>): void {
    for (const listener of this.all) listener.revoked(tokens);
  }

  recheck(count?: number): void {
    for (const listener of this.all) listener.recheck(count);
  }
}

/** Where locks are kept: one deployment, a quorum of them, or memory in a test. */
export abstract class LockStore {
  /** Absent where no message can be lost. */
  wakeUps?: Pick<WakeUps, 'deaf' | 'missed'>;
  /** Absent where nobody inspects what is kept. */
  directory?: LockDirectory;
  /** Never calls the operation back before it returns, unless to fail it. */
  abstract send(operation: LockOperation): void;
  abstract attach(processId: string, listener: StoreListener): void;
  open?(): Promise<void>;
  /** Whether a grant of this key now needs the word of one server, and of no replica. */
  grantsAlone?(key: string, replicas: Replicas): boolean;
}
