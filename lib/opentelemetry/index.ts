/**
 * Spans and metrics.
 *
 * @module opentelemetry
 */
export { InterlockOpenTelemetryModule } from './opentelemetry.module.js';
export type { InterlockOpenTelemetryOptions } from './opentelemetry.module.js';
