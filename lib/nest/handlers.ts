import type { ArgumentsHost, ExecutionContext } from '@nestjs/common';

// Requests differ by transport and by app, so the user's function says what it expects.
// oxlint-disable-next-line typescript/no-explicit-any
export type RequestFunction<T> = (request: any, context: ExecutionContext) => T;

/** `'field'` is a GraphQL resolver below the root, where enhancers run only if the app asks. */
export type Transport = 'http' | 'graphql' | 'field' | 'ws' | 'rpc';

/** The metadata by which each transport's package marks a method as a handler. */
const HANDLER_MARKS: readonly (readonly [string, Transport])[] = [
  ['method', 'http'],
  ['graphql:resolve_property', 'field'],
  ['graphql:resolve_reference', 'field'],
  ['graphql:resolver_type', 'graphql'],
  ['websockets:message_mapping', 'ws'],
  ['microservices:pattern', 'rpc'],
];

/** The transports whose requests this method handles. */
export function transportsOf(method: unknown): Transport[] {
  if (typeof method !== 'function') return [];
  return HANDLER_MARKS.filter(([mark]) => Reflect.hasMetadata(mark, method)).map(([, to]) => to);
}

/** Whether Nest calls this method for requests, with guards and interceptors around it. */
export function isHandler(method: unknown): boolean {
  return transportsOf(method).length > 0;
}

/** Express's response, Fastify's reply, or Node's own response in a middleware. */
export interface HttpResponse {
  headersSent?: boolean;
  header?(name: string, value: string): unknown;
  setHeader?(name: string, value: string): unknown;
}

/** The names under which GraphQL drivers and apps put the request and the response. */
export interface GraphqlContext {
  req?: { res?: HttpResponse };
  request?: object;
  res?: HttpResponse;
  reply?: HttpResponse & { request?: object };
}

/** The context comes just before `info`: a reference resolver has one argument less. */
const graphqlContextOf = (host: ArgumentsHost) =>
  host.getArgs().at(-2) as GraphqlContext | undefined;

/**
 * What `byRequest` functions get first: the HTTP request, the `req` of a GraphQL context, a
 * gateway's client, or a microservice's message.
 */
export function requestOf(context: ExecutionContext): unknown {
  if (context.getType<string>() !== 'graphql') return context.getArgByIndex(0);
  const graphql = graphqlContextOf(context);
  return graphql?.req ?? graphql?.request ?? graphql?.reply?.request ?? graphql;
}

export function graphqlResponseOf(context: GraphqlContext | undefined): HttpResponse | undefined {
  return context?.res ?? context?.reply ?? context?.req?.res;
}

/** The HTTP response that goes with a request, where there is one. */
export function responseOf(host: ArgumentsHost): HttpResponse | undefined {
  const type = host.getType<string>();
  if (type === 'http') return host.getArgByIndex<HttpResponse>(1);
  return type === 'graphql' ? graphqlResponseOf(graphqlContextOf(host)) : undefined;
}

/** Sets a header, unless it is too late for that. */
export function setHeader(response: HttpResponse, name: string, value: string): void {
  if (response.headersSent) return;
  if (response.setHeader) response.setHeader(name, value);
  else response.header?.(name, value);
}
