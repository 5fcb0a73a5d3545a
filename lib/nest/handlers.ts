import type { ExecutionContext } from '@nestjs/common';

// Requests differ by transport and by app, so the user's function says what it expects.
// oxlint-disable-next-line typescript/no-explicit-any
export type RequestFunction<T> = (request: any, context: ExecutionContext) => T;

/** The metadata by which each transport's package marks a method as a handler. */
const HANDLER_MARKS = [
  'method',
  'graphql:resolver_type',
  'graphql:resolve_property',
  'websockets:message_mapping',
  'microservices:pattern',
];

/** Whether Nest calls this method for requests, with guards and interceptors around it. */
export function isHandler(method: unknown): boolean {
  return typeof method === 'function' && HANDLER_MARKS.some((m) => Reflect.hasMetadata(m, method));
}

/** What `byRequest` functions get first. */
export function requestOf(context: ExecutionContext): unknown {
  return context.getArgByIndex(0);
}
