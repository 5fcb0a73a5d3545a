/**
 * Distributed locks, semaphores and leader election.
 *
 * @module locks
 */
export { currentLock, currentLocks } from './lease/lock-handle.js';
export type { Election, Leadership } from './election.js';
export type { LockedOptions, RequestLockedOptions } from './decorators/locked.decorator.js';
export { LockLostError, LockTimeoutError } from './lock.errors.js';
export type { Lock, LockInfo, LockListOptions, LockOwner } from './lock.interface.js';
export type { LeaseOptions, LockModuleOptions, LockOptions } from './lock.options.js';
export { LockService } from './lock.service.js';
export { Locked } from './decorators/locked.decorator.js';
