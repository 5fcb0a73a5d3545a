export { currentLock } from './chain.js';
export type { Election, Leadership } from './election.js';
export type { LockedOptions, RequestLockedOptions } from './lock.declaration.js';
export { LockLostError, LockTimeoutError } from './lock.errors.js';
export { LockInterceptor } from './lock.interceptor.js';
export type { Lock, LockInfo } from './lock.interface.js';
export type { LeaseOptions, LockModuleOptions, LockOptions } from './lock.options.js';
export { LockService } from './lock.service.js';
export { Locked } from './locked.decorator.js';
