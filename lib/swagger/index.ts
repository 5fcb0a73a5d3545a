/**
 * The decorators' refusals and headers in an OpenAPI document.
 *
 * @module swagger
 */
export { documentInterlock } from './document-interlock.js';
export type { OpenApiDocument } from './document-interlock.js';
