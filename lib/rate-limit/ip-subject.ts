import ipaddr from 'ipaddr.js';
import { LRUCache } from 'lru-cache';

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
