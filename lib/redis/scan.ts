import type { Redis } from 'ioredis';
import type { Page } from '../common/listing.js';
import type { ConnectionManager } from './connection-manager.js';
import type { Connection } from './connection/connection.js';
import { ALL_SLOTS, BASE_SLOTS, parentOf } from './key-space.js';
import { now } from './timers.js';

/** How many keys Redis looks at in one step, which takes it under a millisecond. */
const KEYS_PER_STEP = 500;
const SECOND_PASS = `${BASE_SLOTS.length}..0`;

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
 *
 * Spreading takes keys to primaries that a pass has left behind. So the slots of format 1 have one
 * pass, and those of format 2 another after it.
 */
export async function scanKeys(
  manager: ConnectionManager,
  [start, ...pieces]: [start: string, ...pieces: string[]],
  cursor = '0..0',
): Promise<Page<FoundKey>> {
  const { keys, main, spreader, topology } = manager;
  const walk = () => (keys.slots.length > 1 ? ALL_SLOTS : keys.slots);
  const [, index = 0, server, position] = /^(\d+)\.(\w*)\.(\d+)$/.exec(cursor) ?? [];
  const slot = walk()[Number(index)];
  if (slot === undefined) return { items: [] };
  const inSecondPass = Number(index) >= BASE_SLOTS.length;
  if (keys.format === 2 && !inSecondPass) return scanKeys(manager, [start, ...pieces], SECOND_PASS);
  const isOfPass = (each: number) =>
    walk().length === 1 || (parentOf(each) !== undefined) === inSecondPass;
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
  let items = found
    .map((key) => ({ key, name: key.slice(nameAt(key)) }))
    .filter(({ key, name }) => name.startsWith(start) && isOfPass(keys.slotOf(key)));
  if (keys.format !== 1 && !inSecondPass) {
    // Left to the second pass, they are listed only once.
    await spreader.carrier.carryEach(items.map(({ name }) => name));
    items = [];
  }
  if (next !== '0') return { items, cursor: `${index}.${id}.${next}` };
  const owners = walk().map((each) => isOfPass(each) && topology.addressOf(each));
  const following = owners.findIndex(
    (owner, i) => owner !== false && i > Number(index) && owners.indexOf(owner) === i,
  );
  if (following >= 0) return { items, cursor: `${following}..0` };
  const goesOn = !inSecondPass && walk().length > 1 && (await spreader.hasBegun());
  return goesOn ? { items, cursor: SECOND_PASS } : { items };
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
