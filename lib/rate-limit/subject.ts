import { isIPv6 } from 'node:net';
import ipaddr from 'ipaddr.js';
import { LRUCache } from 'lru-cache';
import { InvalidKeyError } from '../common/errors.js';
import { checkKeySize, decodeParts, encodeKey, encodePart } from '../common/keys.js';
import type { ReportedKey } from '../common/keys.js';

/** The subject of a limit that has neither a key function nor an address. No text encodes to this. */
export const EVERYONE = '#all';

const isAddress = (text: string) =>
  /^[\da-f:.]{2,45}(\/64)?$/i.test(text) && isIPv6(text.replace('/64', ''));

/** A subject as it stands in a Redis key. A string is one part. An IPv6 address keeps its colons. */
export function encodeSubject(subject: unknown, where: string): string {
  const lone: unknown = Array.isArray(subject) && subject.length === 1 ? subject[0] : subject;
  if (typeof lone !== 'string') return encodeKey(subject, where);
  return lone.includes(':') && isAddress(lone)
    ? lone
    : checkKeySize(encodePart(lone, where), where);
}

/** A subject for its user. `[]` stands for all callers together. */
export function reportedSubject(encoded: string): ReportedKey {
  if (encoded === EVERYONE) return [];
  const parts = isAddress(encoded) ? [encoded] : decodeParts(encoded);
  // A list cannot have an empty part. Release 0.1.0 made one from a string such as 'a::b'.
  return parts.length === 1 || parts.includes('') ? parts.join(':') : parts;
}

/**
 * Release 0.1.0 escaped a string's colons in decorators and kept them in the service, so it may have
 * counted this subject under a second spelling. Gives that one.
 */
export function formerSpelling(encoded: string): string | undefined {
  if (encoded.includes(':')) return isAddress(encoded) ? encoded.replaceAll(':', '%3A') : undefined;
  return encoded.includes('%3A') ? encoded.replaceAll('%3A', ':') : undefined;
}

/** Some proxies report the client's port too, which would give each connection a count. */
const WITH_PORT = /^\[(.+)\](?::\d+)?$|^([\d.]+):\d+$/;
const MAX_ADDRESS_LENGTH = 100;
const INVALID = 'invalid';

const subjects = new LRUCache<string, string>({ max: 10_000 });

function normalise(text: string): string {
  const [, bracketed, dotted] = WITH_PORT.exec(text) ?? [];
  const bare = bracketed ?? dotted ?? text;
  if (!ipaddr.isValid(bare)) return INVALID;
  const address = ipaddr.process(bare);
  if (address.kind() === 'ipv4') return address.toString();
  return `${ipaddr.IPv6.networkAddressFromCIDR(`${address.toString()}/64`).toString()}/64`;
}

/**
 * The subject under which a limit counts a client's address: an IPv4 address in its usual form, or
 * the /64 network of an IPv6 address. All text that is no address shares one subject.
 *
 * @example
 * await limiter.block(login, ipSubject(request.ip), '1d');
 */
export function ipSubject(address: string): string {
  if (typeof address !== 'string' || address.length > MAX_ADDRESS_LENGTH) return INVALID;
  let subject = subjects.get(address);
  if (subject === undefined) subjects.set(address, (subject = normalise(address)));
  return subject;
}

/**
 * The subject for an account name that a client sent: trimmed, in one case and in Unicode's NFKC, so
 * that no spelling gets a count of its own. Anything but a non-empty string is a 400.
 *
 * @example
 * @Post('login')
 * @RateLimited({
 *   limit: 5,
 *   window: '15m',
 *   count: 'failures',
 *   byRequest: (req) => accountSubject(req.body?.email),
 * })
 * login() {}
 */
export function accountSubject(value: unknown): string {
  const where = 'accountSubject';
  const text = typeof value === 'string' ? checkKeySize(value, where).normalize('NFKC').trim() : '';
  if (text === '') throw new InvalidKeyError(where, 'the account must be a non-empty string.');
  // JavaScript has no case folding. Going through upper case also joins "ß" with "ss", and "ς" with "σ".
  return text.toLowerCase().toUpperCase().toLowerCase().normalize('NFKC');
}
