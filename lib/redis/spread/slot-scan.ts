import type { ConnectionManager } from '../connection-manager.js';
import type { Connection } from '../connection/connection.js';
import { destinationOf } from '../migration/migrate.js';
import { literal } from '../scan.js';

const KEYS_PER_STEP = 1000;

/**
 * Hands `visit` the names of the package's keys in one slot that begin with `start`, until it gives
 * false. True if it has seen all: a `SCAN` misses keys if the slot moves or its server is replaced.
 */
export async function scanSlot(
  { keys, main }: ConnectionManager,
  slot: number,
  start: string,
  visit: (names: string[]) => Promise<boolean>,
): Promise<boolean> {
  const prefix = keys.keyIn(slot, '');
  let first: { connection: Connection; epoch: number } | undefined;
  let cursor = '0';
  const step = async (connection: Connection) => {
    const { client, epoch } = connection;
    const [page, destination] = await Promise.all([
      client.scan(cursor, 'MATCH', `${literal(prefix + start)}*`, 'COUNT', KEYS_PER_STEP),
      destinationOf(connection, keys.absentKeyIn(slot)),
    ]);
    first ??= { connection, epoch };
    return !destination && first.connection === connection && first.epoch === epoch && page;
  };
  do {
    const page = await main.use(slot, step, { repeatable: true, uncapped: true });
    if (!page || !(await visit(page[1].map((key) => key.slice(prefix.length))))) return false;
    cursor = page[0];
  } while (cursor !== '0');
  return true;
}
