import type { Redis } from 'ioredis';
import type { Page } from '../common/listing.js';
import type { ConnectionManager } from './connection-manager.js';
import type { Connection } from './connection/connection.js';
import { now } from './timers.js';

/** How many keys Redis looks at in one step, which takes it under a millisecond. */
const KEYS_PER_STEP = 500;

/** One of the package's keys. */
export interface FoundKey {
  readonly key: string;
  /** As `KeySpace.keyIn` takes it. */
  readonly name: string;
}

/** Text that matches only itself in a `SCAN` pattern. */
export const literal = (text: string): string => text.replace(/[\\*?[\]]/g, '\\$&');

/**
 * One step of a `SCAN` over every primary, for the package's keys whose name starts with `start` and
 * then has each of `pieces`, in order. A cursor names a primary by a slot, which outlasts a failover.
 */
export async function scanKeys(
  { keys, main, topology }: ConnectionManager,
  [start, ...pieces]: [start: string, ...pieces: string[]],
  cursor = '0..0',
): Promise<Page<FoundKey>> {
  const [, index = 0, server, position] = /^(\d+)\.(\w*)\.(\d+)$/.exec(cursor) ?? [];
  const slot = keys.slots[Number(index)];
  if (slot === undefined) return { items: [] };
  const step = async ({ client, server: { runId = '' } }: Connection) => {
    const rest = [start, ...pieces.filter(Boolean)].map(literal).join('*');
    const pattern = `${literal(keys.prefix)}${keys.clustered ? '{*}:' : ''}${rest}*`;
    const id = runId.replace(/\W/g, '').slice(0, 8);
    // A position means nothing on another server: better to repeat keys than to skip some.
    const from = id === server ? position! : '0';
    return [id, ...(await client.scan(from, 'MATCH', pattern, 'COUNT', KEYS_PER_STEP))] as const;
  };
  const [id, next, found] = await main.use(slot, step, { repeatable: true });
  const nameAt = (key: string) =>
    keys.clustered ? key.indexOf('}:', keys.prefix.length) + 2 : keys.prefix.length;
  const items = found
    .map((key) => ({ key, name: key.slice(nameAt(key)) }))
    .filter(({ name }) => name.startsWith(start));
  if (next !== '0') return { items, cursor: `${index}.${id}.${next}` };
  const owners = keys.slots.map((each) => topology.addressOf(each));
  const following = owners.findIndex(
    (owner, i) => i > Number(index) && owners.indexOf(owner) === i,
  );
  return following < 0 ? { items } : { items, cursor: `${following}..0` };
}

/** A key's value, and the time in milliseconds on its server when that was read. */
export interface FoundValue extends FoundKey {
  readonly value: Buffer;
  readonly time: number;
}

/** A node that imports a slot refuses to read several keys at once if one of them is missing. */
async function readOneByOne(client: Redis, keys: string[]): Promise<(Buffer | null)[]> {
  const read = (key: string) => Promise.all([client.asking(), client.mgetBuffer(key)]);
  return (await Promise.all(keys.map(read))).map(([, [value]]) => value!);
}

/** Reads strings that a scan has found, and leaves out those that have gone since. */
export async function readValues(
  { keys, main }: ConnectionManager,
  found: readonly FoundKey[],
): Promise<FoundValue[]> {
  const bySlot = new Map<number, FoundKey[]>();
  for (const each of found) {
    const slot = keys.slotOf(each.key);
    if (!bySlot.get(slot)?.push(each)) bySlot.set(slot, [each]);
  }
  const reads = Array.from(bySlot, ([slot, group]) => {
    const names = group.map(({ key }) => key);
    const read = async (connection: Connection, importing: boolean) => {
      const { client } = connection;
      const values = await (importing ? readOneByOne(client, names) : client.mgetBuffer(names));
      const time = connection.serverTime(now());
      return values.flatMap((value, i) => (value ? [{ ...group[i]!, value, time }] : []));
    };
    return main.use(slot, read, { repeatable: true, keys: names });
  });
  return (await Promise.all(reads)).flat();
}
