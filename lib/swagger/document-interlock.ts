import type { INestApplicationContext } from '@nestjs/common';
import { ApplicationConfig } from '@nestjs/core';
import { DecoratedMethod } from '../nest/decorated-method.js';
import { routesOf } from '../nest/internals.js';
import type { Route } from '../nest/internals.js';
import { requestLayersOf } from '../nest/request.interceptor.js';
import { RuleRegistry } from '../rate-limit/routes/rule-registry.js';
import { RateLimitSettings } from '../rate-limit/settings.js';
import { addError, addHeaders, addRequestHeader, header } from './open-api.js';
import type { Header, Operation } from './open-api.js';

/** What `SwaggerModule.createDocument` gives. */
export interface OpenApiDocument {
  /** The operations, by path. */
  paths: Record<string, object>;
}

const RETRY_AFTER = { 'Retry-After': header('Seconds until a retry can pass.') };

const LIMIT_HEADERS: Record<string, Record<string, Header>> = {
  'x-ratelimit': {
    'X-RateLimit-Limit': header('The limit that has least left.'),
    'X-RateLimit-Remaining': header('What is left of it.'),
    'X-RateLimit-Reset': header('Seconds until all of it is free.'),
  },
  'draft-10': {
    RateLimit: header('For each limit: what is left, and the seconds until more is.', 'string'),
    'RateLimit-Policy': header('For each limit: its quota, and its window in seconds.', 'string'),
  },
};

/** A path without the names of its parameters, which Nest and OpenAPI write differently. */
const shapeOf = (path: string) =>
  path
    .replace(/[:*]\w+(\(.*?\))?\??|\*|\{\w+\}/g, '%')
    .replace(/[{}]/g, '')
    .replace(/\/+$/, '');

function describe(app: INestApplicationContext, route: Route, operation: Operation): void {
  const { type, handler } = route;
  const layers = [
    ...[type, handler].flatMap(requestLayersOf),
    ...(DecoratedMethod.of(handler)?.layers ?? []),
  ];
  const isLimited = app
    .get(RuleRegistry)
    .applyingTo(type, handler)
    .some(({ policy }) => policy.canDeny);
  if (isLimited) addError(operation, 429, 'RATE_LIMITED', 'A rate limit is used up.');
  for (const layer of layers) {
    const { errors = [], requestHeader, responseHeader } = layer.documentation?.() ?? {};
    for (const { status, code, meaning } of errors) addError(operation, status, code, meaning);
    if (requestHeader) {
      const { name, required, meaning } = requestHeader;
      addRequestHeader(operation, name, required, header(meaning, 'string'));
    }
    if (responseHeader) {
      addHeaders(operation, /^2/, {
        [responseHeader.name]: header(responseHeader.meaning, 'string'),
      });
    }
    for (const { status, retryAfter } of errors) {
      if (retryAfter) addHeaders(operation, new RegExp(String(status)), RETRY_AFTER);
    }
  }
  if (!isLimited) return;
  addHeaders(operation, /^429/, RETRY_AFTER);
  const limitHeaders = LIMIT_HEADERS[String(app.get(RateLimitSettings).headers)];
  if (limitHeaders) addHeaders(operation, /^(2|429|default)/, limitHeaders);
}

/**
 * Adds to an OpenAPI document what the package's decorators and global limits do on each route: the
 * 429 and its headers, the 409 of a busy lock, and `Idempotency-Key`. Changes the document, and
 * returns it.
 *
 * @example
 * const document = SwaggerModule.createDocument(app, new DocumentBuilder().build());
 * SwaggerModule.setup('docs', app, documentInterlock(app, document));
 */
export function documentInterlock<D extends OpenApiDocument>(
  app: INestApplicationContext,
  document: D,
): D {
  const items = new Map<string, Record<string, unknown>[]>();
  for (const [path, item] of Object.entries(document.paths)) {
    items.set(shapeOf(path), [
      ...(items.get(shapeOf(path)) ?? []),
      item as Record<string, unknown>,
    ]);
  }
  for (const route of routesOf(app, app.get(ApplicationConfig))) {
    const matching = (paths: string[]) => paths.flatMap((path) => items.get(shapeOf(path)) ?? []);
    const prefixed = matching(route.paths);
    // A document that was made with `ignoreGlobalPrefix` has the shorter paths.
    for (const item of prefixed.length > 0 ? prefixed : matching(route.unprefixedPaths)) {
      for (const [method, operation] of Object.entries(item)) {
        const matches =
          route.method === 'all' ? 'responses' in Object(operation) : route.method === method;
        if (matches) describe(app, route, operation as Operation);
      }
    }
  }
  return document;
}
