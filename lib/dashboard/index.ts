/**
 * A page for whoever is on call.
 *
 * @module dashboard
 */
export { InterlockDashboardModule } from './dashboard.module.js';
export type { InterlockDashboardOptions } from './dashboard.module.js';
