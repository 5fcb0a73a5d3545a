import { isUtf8 } from 'node:buffer';

/** The kinds of result that are lists. See `lua/call/result.lua`. */
export const RESULT = {
  table: 0,
  failed: 1,
  replayed: 2,
  mismatch: 3,
  report: 4,
  noRecord: 5,
  list: 6,
} as const;

/** What a batch that was slow, or has logged, says about itself. */
export type Report = [kind: 4, first: unknown, micros: number, calls: number, [number, Buffer][]?];

export const isReport = (result: unknown): result is Report =>
  Array.isArray(result) && result[0] === RESULT.report;

/** Bytes that are not text stay bytes: decoding would destroy them. */
export function decoded(value: unknown, binary: boolean): unknown {
  if (Array.isArray(value)) return value.map((item) => decoded(item, binary));
  if (binary || !Buffer.isBuffer(value)) return value;
  const text = value.toString();
  return text.includes('\uFFFD') && !isUtf8(value) ? value : text;
}

/** The reply in a successful result. */
export function replyOf(result: unknown, binary: boolean): unknown {
  if (!Array.isArray(result)) return decoded(result, binary);
  if (result[0] === RESULT.list) return decoded(result.slice(1), binary);
  let at = 1;
  const next = (): unknown => {
    const item: unknown = result[at++];
    if (!Array.isArray(item)) return decoded(item, binary);
    const list: unknown[] = [];
    for (let left = item[0] as number; left > 0; left--) list.push(next());
    return list;
  };
  return next();
}

const PREAMBLE = /^ERR Error (?:compiling|running) (?:script|function)(?: \(.*?\))?: /;
const LEADING_PLACE = /^(?:ERR )?(?:@?user_(?:script|function): ?(\d+): -?)+/;
const TRAILING_PLACE = / script: (?:\S+, )?on @user_(?:script|function):(\d+)\.$/;

/** Takes apart an error from Lua. Each version of Redis puts the place in another way. */
export function placed(message: string): { reason: string; line: number | undefined } {
  const text = message.trimEnd().replace(PREAMBLE, '');
  const line = LEADING_PLACE.exec(text)?.[1] ?? TRAILING_PLACE.exec(text)?.[1];
  const reason = text.replace(LEADING_PLACE, '').replace(TRAILING_PLACE, '');
  return { reason, line: line === undefined ? undefined : Number(line) };
}
