import type { ServerResponse } from 'node:http';
import { Attachment } from '../../common/attachment.js';

// Gets between a route and its socket, after every interceptor, serializer and exception filter.

/** Express's response, or Fastify's reply. */
export type Response = Pick<ServerResponse, 'statusCode' | 'getHeader' | 'removeHeader'> & {
  raw?: ServerResponse;
  header(name: string, value: string): unknown;
  send(): unknown;
};

export interface Tap {
  /** The whole body is about to leave. Gives another, or a promise until which it is held back. */
  sending(body: Buffer): Buffer | Promise<unknown> | undefined;
  /** The body is being sent in pieces. */
  streaming(): void;
}

type Method = (...args: unknown[]) => unknown;

/** By Node's response. A tap is taken out when it is first called. */
const taps = new Attachment<Tap>();

export const rawOf = (response: Response) => response.raw ?? (response as never as ServerResponse);

function take(raw: object): Tap | undefined {
  const tap = taps.get(raw);
  taps.set(raw, undefined);
  return tap;
}

/** Compressing middleware has wrapped the same methods before, so this sees the body as it was given. */
export function tapResponse(response: Response, tap: Tap): void {
  const raw = rawOf(response);
  const write = raw.write.bind(raw) as Method;
  const end = raw.end.bind(raw) as Method;
  taps.set(raw, tap);
  // Node forgets the headers that `writeHead` is given, unless one has been set before.
  if (!raw.headersSent) raw.setHeader('x-interlock', '').removeHeader('x-interlock');
  // Not assigned as literals, which V8 would make in its old heap, where they keep the request alive.
  const tappedWrite = (...args: unknown[]) => (take(raw)?.streaming(), write(...args));
  const tappedEnd = (...args: unknown[]) => {
    const [chunk, encoding] = args;
    const result = take(raw)?.sending(bytesOf(chunk, encoding));
    if (result === undefined) return end(...args);
    if (Buffer.isBuffer(result)) return end(result);
    // From here the response counts as sent, though none of it has left.
    if (!raw.headersSent) raw.writeHead(raw.statusCode);
    result.then(() => end(...args)).catch((error: Error) => raw.destroy(error));
    return raw;
  };
  raw.write = tappedWrite as never;
  raw.end = tappedEnd as never;
}

function bytesOf(chunk: unknown, encoding?: unknown): Buffer {
  if (ArrayBuffer.isView(chunk))
    return Buffer.from(chunk.buffer, chunk.byteOffset, chunk.byteLength);
  if (typeof chunk !== 'string') return Buffer.alloc(0);
  return Buffer.from(chunk, typeof encoding === 'string' ? (encoding as BufferEncoding) : 'utf8');
}

/** Fastify's `onSend` hook. It comes before a route's own, where a plugin compresses the body. */
export function onSend(
  _request: unknown,
  reply: Response,
  payload: unknown,
  done: (error: null, payload?: unknown) => void,
): void {
  const tap = take(rawOf(reply));
  if (!tap) return done(null);
  const whole = !payload || typeof payload === 'string' || ArrayBuffer.isView(payload);
  if (!whole) tap.streaming();
  const result = whole ? tap.sending(bytesOf(payload)) : undefined;
  if (result === undefined || Buffer.isBuffer(result)) done(null, result);
  else void result.then(() => done(null));
}
