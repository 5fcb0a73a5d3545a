/**
 * A Redis storage for `@nestjs/throttler`.
 *
 * @module throttler
 */
export { InterlockThrottlerStorage } from './throttler.storage.js';
export type { ThrottlerRecord, ThrottlerStorageOptions } from './throttler.storage.js';
