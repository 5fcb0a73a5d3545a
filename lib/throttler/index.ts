export { InterlockThrottlerStorage } from './throttler.storage.js';
export type { ThrottlerRecord, ThrottlerStorageOptions } from './throttler.storage.js';
