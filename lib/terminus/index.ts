export { InterlockHealthIndicator } from './interlock.health.js';
