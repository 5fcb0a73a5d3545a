/**
 * A health indicator for `@nestjs/terminus`.
 *
 * @module terminus
 */
export { InterlockHealthIndicator } from './interlock.health.js';
