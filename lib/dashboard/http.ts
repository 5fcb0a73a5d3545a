import type { IncomingMessage } from 'node:http';
import { json } from 'node:stream/consumers';
import {
  BadRequestException,
  ForbiddenException,
  UnsupportedMediaTypeException,
} from '@nestjs/common';

/** Room for the longest key, with every character escaped. */
const MAX_BODY_BYTES = 100_000;

/** What Express's and Fastify's requests have in common. */
export interface Request {
  readonly headers: IncomingMessage['headers'];
  readonly url: string;
  readonly params: { name?: string; '*'?: string };
  readonly ip?: string;
  readonly body?: unknown;
  readonly user?: unknown;
  /** Only on Fastify. */
  readonly raw?: IncomingMessage;
}

/**
 * Refuses what another site's page has sent with the admin's cookies. It relies only on headers that
 * no script can set, and so holds whatever the app's CORS allows. Other clients send neither.
 */
export function checkSameOrigin({ headers }: Request): void {
  const { origin, host = headers[':authority'], 'sec-fetch-site': site } = headers;
  const isOurs = (url: string) => URL.canParse(url) && new URL(url).host === host;
  const same = site ? site === 'same-origin' || site === 'none' : !origin || isOurs(origin);
  if (!same) throw new ForbiddenException('The request comes from another origin.');
}

export const queryOf = ({ url }: Request) => new URLSearchParams(url.replace(/^[^?]*/, ''));

/** The JSON of an action, which no form can send. It is read here if the app has no body parser. */
export async function bodyOf(request: Request): Promise<Record<string, unknown>> {
  const { 'content-type': type = '', 'content-length': length } = request.headers;
  if (!/^application\/json\b/i.test(type)) throw new UnsupportedMediaTypeException('Send JSON.');
  let { body } = request;
  if (body === undefined && Number(length) <= MAX_BODY_BYTES) {
    body = await json(request.raw ?? (request as unknown as IncomingMessage)).catch(
      () => undefined,
    );
  }
  if (typeof body === 'object' && body !== null) return body as Record<string, unknown>;
  throw new BadRequestException('The body must be a JSON object of at most 100 kB.');
}
