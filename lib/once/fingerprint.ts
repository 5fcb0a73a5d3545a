import { hash } from 'node:crypto';
import { InvalidKeyError } from '../common/errors.js';

const digest = (data: string | NodeJS.ArrayBufferView) => hash('sha256', data, 'base64url');

const FEW_NAMES = 16;

/** Sorts a few names by insertion, since `sort` allocates most of a kilobyte however few they are. */
function sorted(names: string[]): string[] {
  if (names.length > FEW_NAMES) return names.sort();
  for (let i = 1; i < names.length; i++) {
    const name = names[i]!;
    let at = i;
    for (; at > 0 && names[at - 1]! > name; at--) names[at] = names[at - 1]!;
    names[at] = name;
  }
  return names;
}

/** Like JSON with its members sorted. A string has its length in place of escapes, which is faster. */
function canonical(value: unknown): string {
  if (typeof value === 'string') return `${value.length}"${value}`;
  if (typeof value !== 'object' || value === null) return String(value);
  if (ArrayBuffer.isView(value)) return `<${digest(value as NodeJS.ArrayBufferView)}>`;
  if (value instanceof Map || value instanceof Set) return canonical([...value]);
  let text = '';
  if (Array.isArray(value)) {
    for (const item of value) text += `${canonical(item)},`;
    return `[${text}]`;
  }
  const object = value as Record<string, unknown>;
  if (typeof object.toJSON === 'function') return canonical(object.toJSON());
  for (const name of sorted(Object.keys(object))) {
    const member = object[name];
    if (member !== undefined) text += `${name.length}"${name}:${canonical(member)},`;
  }
  return `{${text}}`;
}

/** 132 bits that stand for a value. Part of the stored format. */
export function fingerprintOf(value: unknown, where: string): string {
  if (value === undefined) return '';
  try {
    const text = canonical(value);
    // In UTF-8 all lone surrogates are one character.
    return digest(text.isWellFormed() ? text : Buffer.from(text, 'utf16le')).slice(0, 22);
  } catch (error) {
    if (!(error instanceof RangeError)) throw error;
    throw new InvalidKeyError(where, 'its fingerprint is circular, or nested too deeply.');
  }
}
