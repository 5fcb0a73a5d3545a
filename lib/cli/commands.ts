import type { INestApplicationContext as App } from '@nestjs/common';
import ms from 'ms';
import { formatKey, parseKey, printable } from '../common/printable.js';
import { LockService } from '../lock/index.js';
import type { LockInfo } from '../lock/index.js';
import { RateLimitService } from '../rate-limit/index.js';
import type { LimitedSubject } from '../rate-limit/index.js';
import { json, print, printJson, printTable } from './output.js';
import type { Columns } from './output.js';

// Each command gives false if what it was to change is not there.

export interface Options {
  json?: boolean;
  search?: string;
}

function ownersOf({ owners, holders }: LockInfo): string {
  const [first = '-', ...others] = new Set(owners.map(({ instance }) => instance));
  const names = [first, ...others.slice(0, 2)].join(', ') + (others.length > 2 ? ', ...' : '');
  return holders > 1 ? `${names} (${holders} holders)` : names;
}

const LOCK_COLUMNS: Columns<LockInfo> = {
  KEY: ({ key }) => formatKey(key),
  MODE: ({ mode, permits, permitsUsed }) => (permits ? `${mode} ${permitsUsed}/${permits}` : mode!),
  OWNER: ownersOf,
  AGE: ({ owners: [oldest] }) => (oldest ? ms(Math.max(0, Date.now() - +oldest.since)) : '-'),
  WAITING: ({ waiting }) => waiting,
  'LEASE LEFT': ({ ttlMs }) => ms(ttlMs),
};

const LIMITED_COLUMNS: Columns<LimitedSubject> = {
  NAME: ({ name }) => formatKey(name),
  SUBJECT: ({ subject }) => formatKey(subject),
  WINDOW: ({ window }) => window,
  STATE: ({ blocked }) => (blocked ? 'blocked' : 'limited'),
  'RETRY IN': ({ retryAfterMs }) => ms(retryAfterMs),
};

function nameOf(text: string): string {
  const name = parseKey(text);
  return typeof name === 'string' ? name : text;
}

export async function locks(app: App, options: Options, start?: string): Promise<boolean> {
  const prefix = start === undefined ? start : parseKey(start);
  const rows = app.get(LockService).list({ prefix, search: options.search });
  await (options.json ? printJson(rows) : printTable(rows, LOCK_COLUMNS, 'No lock is held.'));
  return true;
}

export async function limited(app: App, options: Options, only?: string): Promise<boolean> {
  const name = only && nameOf(only);
  const rows = app.get(RateLimitService).limited({ name, search: options.search });
  await (options.json ? printJson(rows) : printTable(rows, LIMITED_COLUMNS, 'Nobody is limited.'));
  return true;
}

export async function release(app: App, options: Options, text: string): Promise<boolean> {
  const service = app.get(LockService);
  const lock = await service.inspect(parseKey(text));
  const { key, owners } = lock;
  const released = await service.forceRelease(key);
  const line = released
    ? `Released ${formatKey(key)} from ${printable(ownersOf(lock))}.`
    : `${formatKey(key)} is not held.`;
  await print(`${options.json ? json({ key, released, owners }) : line}\n`);
  return released;
}

export async function reset(app: App, options: Options, limit: string, text: string) {
  const [name, subject] = [nameOf(limit), parseKey(text)];
  const found = await app.get(RateLimitService).reset(name, subject);
  const line = found
    ? `Reset ${formatKey(name)} for ${formatKey(subject)}.`
    : `${formatKey(subject)} has no count or block under ${formatKey(name)}.`;
  await print(`${options.json ? json({ name, subject, found }) : line}\n`);
  return found;
}
