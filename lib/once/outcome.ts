import * as common from '@nestjs/common';
import { InterlockError } from '../common/errors.js';

// How a run ended, as the text that its record keeps. Its first letter tells its kind. Part of the
// stored format.

export const Kind = {
  nothing: 'u',
  json: 'j',
  /** JSON in which dates are marked. */
  dated: 'd',
  error: 'e',
  /** See `http/sent-response.ts`. */
  response: 'h',
  /** The rest says why the result could not be kept. */
  notKept: 'x',
  /** The work never began. */
  freed: 'f',
} as const;

export const MAX_RESULT_BYTES = 1024 * 1024;
export const TOO_LARGE = `${Kind.notKept}it is over 1 MiB`;
export const STREAM = `${Kind.notKept}it is a stream`;

const DATE_MARK = '\0date';

/** What a value of type `T` is after a trip through JSON. */
export type Jsonified<T> = unknown extends T
  ? T
  : T extends string | number | boolean | null | undefined | void
    ? T
    : T extends { toJSON(): infer J }
      ? Jsonified<J>
      : T extends bigint | symbol | Function | ReadonlyMap<unknown, unknown> | ReadonlySet<unknown>
        ? never
        : T extends readonly unknown[]
          ? { [I in keyof T]: Jsonified<T[I]> }
          : { [K in keyof T as T[K] extends Function ? never : K]: Jsonified<T[K]> };

class NotKept extends Error {}

const isStream = (value: object) =>
  Symbol.asyncIterator in value ||
  value instanceof common.StreamableFile ||
  typeof (value as { pipe?: unknown }).pipe === 'function';

/** Whether JSON gives the value back as it is. Throws if JSON would lose its content in silence. */
export function isPlain(value: unknown): boolean {
  if (typeof value !== 'object' || value === null) {
    if (typeof value === 'number') return Number.isFinite(value);
    return typeof value !== 'function' && typeof value !== 'symbol';
  }
  let plain = true;
  if (Array.isArray(value)) {
    for (const item of value) plain = isPlain(item) && item !== undefined && plain;
    return plain;
  }
  if (ArrayBuffer.isView(value)) throw new NotKept('it holds binary data');
  const object = value as Record<string | symbol, unknown>;
  if (typeof object.toJSON === 'function') return false;
  const prototype = Object.getPrototypeOf(value) as object | null;
  // Not a comparison with Object.prototype, of which every realm has its own.
  if (prototype !== null && Object.getPrototypeOf(prototype) !== null) {
    if (isStream(value)) throw new NotKept(STREAM.slice(1));
    // Maps, sets, promises and their kin.
    const tag = object[Symbol.toStringTag];
    if (typeof tag === 'string') throw new NotKept(`it holds a ${tag}`);
    plain = false;
  }
  for (const name of Object.keys(object)) plain = isPlain(object[name]) && plain;
  return plain;
}

function markDates(this: Record<string, unknown>, name: string, value: unknown): unknown {
  return this[name] instanceof Date ? { [DATE_MARK]: value } : value;
}

function reviveDates(_: string, value: Record<string, string> | null): unknown {
  return value?.[DATE_MARK] === undefined ? value : new Date(value[DATE_MARK]);
}

function sized(kind: string, json: string): string {
  const fits = json.length * 3 <= MAX_RESULT_BYTES || Buffer.byteLength(json) <= MAX_RESULT_BYTES;
  return fits ? kind + json : TOO_LARGE;
}

/** A result as an outcome. A class, since V8 puts literals that outlive a round trip in its old heap. */
class Encoded {
  constructor(
    readonly outcome: string,
    /** Whether the outcome gives the result back as it is. */
    readonly plain: boolean,
  ) {}
}

export function encodeValue(value: unknown, withDates = false): Encoded {
  if (value === undefined) return new Encoded(Kind.nothing, true);
  try {
    const plain = isPlain(value);
    const marked = withDates && !plain;
    const json = JSON.stringify(value, marked ? markDates : undefined) as string | undefined;
    if (json === undefined) throw new NotKept('it is not JSON');
    return new Encoded(sized(marked ? Kind.dated : Kind.json, json), plain);
  } catch (error) {
    const why = error instanceof NotKept ? error.message : 'it is not JSON';
    return new Encoded(Kind.notKept + why, false);
  }
}

/** What is kept of an error. Its other properties may hold anything, such as a request's secrets. */
interface StoredError {
  name?: string;
  message: string;
  code?: unknown;
  extensions?: unknown;
  status?: number;
  response?: string | object;
  ours?: boolean;
}

export function encodeError(error: unknown): string {
  const { name, message, code, extensions } = Object(error) as Partial<StoredError>;
  const text = message ?? (typeof error === 'string' ? error : 'The first run failed');
  const stored: StoredError = { name, message: text, code, extensions };
  if (error instanceof common.HttpException) {
    stored.status = error.getStatus();
    stored.response = error.getResponse();
    stored.ours = error instanceof InterlockError;
  }
  const { outcome } = encodeValue(stored);
  return outcome[0] === Kind.json ? Kind.error + outcome.slice(1) : outcome;
}

/** Nest's own exceptions come back as their classes, for the sake of exception filters. */
function decodeError({ status, response, ours, extensions, ...rest }: StoredError): Error {
  if (ours) return new InterlockError(String(rest.code), { status, message: rest.message });
  if (status === undefined) return Object.assign(new Error(), rest, extensions && { extensions });
  const error = Object.assign(new common.HttpException(response!, status), rest);
  const { prototype } = Object(Reflect.get(common, String(rest.name))) as { prototype?: object };
  if (prototype instanceof common.HttpException) Object.setPrototypeOf(error, prototype);
  return error;
}

export const holdsValue = ([kind]: string): boolean =>
  kind === Kind.json || kind === Kind.nothing || kind === Kind.dated;

/** The value of an outcome that holds one. An outcome that holds an error throws it. */
export function decodeOutcome(outcome: string): unknown {
  const kind = outcome[0];
  if (kind === Kind.nothing) return undefined;
  const value: unknown = JSON.parse(
    outcome.slice(1),
    kind === Kind.dated ? reviveDates : undefined,
  );
  if (kind === Kind.error) throw decodeError(value as StoredError);
  return value;
}
