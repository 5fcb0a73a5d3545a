// Release 0.1.0 knows only format 1 and cannot be kept out of it, so its traces have to be looked for.
import type { Redis } from 'ioredis';
import type { ConnectionManager } from '../connection-manager.js';
import { BASE_SLOTS } from '../key-space.js';
import { readValues } from '../scan.js';
import type { FoundKey } from '../scan.js';
import { scanSlot } from './slot-scan.js';

/** Its scripts for locks and for limits, which it loads on every primary whenever it connects. */
const SHAS = [
  '1cd6c46e0f955d7791cca195aa7cf1129a9ab064',
  '6fff4cb95eb50490cb69952179d292ebc626079b',
];

/** With no arguments such a script fails before it does anything. SCRIPT EXISTS would need a right. */
const isLoaded = (client: Redis, sha: string) =>
  client.evalsha(sha, 0).catch((error: Error) => {
    if (error.message.startsWith('NOSCRIPT')) return false;
    if (error.message.includes('user_script')) return true;
    throw error;
  });

/** Whether 0.1.0, with any prefix, has connected to a server of these slots since that was started. */
export async function hasConnected(
  { main, topology }: ConnectionManager,
  slots: readonly number[],
): Promise<boolean> {
  const addresses = new Set(slots.map((slot) => topology.addressOf(slot)!));
  const asked = [...addresses].flatMap((address) =>
    SHAS.map((sha) => main.ask(address, (client) => isLoaded(client, sha))),
  );
  return (await Promise.all(asked)).includes(true);
}

/** In MessagePack, a short string with a batch's id and nothing after it. */
const isItsReceipt = (value: Buffer) =>
  /^\d+;$/.test(value.toString('latin1', 1, 1 + (value[0]! & 31)));

/** Whether `test` holds for some page of the keys in the slots of format 1 that begin with `start`. */
async function someKeys(
  manager: ConnectionManager,
  start: string,
  test: (keys: FoundKey[], slot: number) => Promise<boolean>,
): Promise<boolean> {
  let found = false;
  for (const slot of BASE_SLOTS) {
    await scanSlot(manager, slot, start, async (names) => {
      const keys = names.map((name) => ({ name, key: manager.keys.keyIn(slot, name) }));
      found = await test(keys, slot);
      return !found;
    });
    if (found) return true;
  }
  return false;
}

/** Whether 0.1.0 has used a lock or limit within about its `timeout`. An idle process is not seen. */
export const isAtWork = (manager: ConnectionManager): Promise<boolean> =>
  someKeys(manager, 'receipt:', async (receipts) =>
    (await readValues(manager, receipts)).some(({ value }) => isItsReceipt(value)),
  );

/** Whether a lock has an expiry in Redis, which only 0.1.0 gives it, with every grant and renewal. */
export const hasLease = (manager: ConnectionManager): Promise<boolean> =>
  someKeys(manager, 'lock:', async (keys, slot) => {
    const ttls = keys
      .filter(({ name }) => !name.includes('#'))
      .map(({ key }) => manager.main.ask(slot, (client) => client.pttl(key), [key]));
    return (await Promise.all(ttls)).some((ttl) => ttl >= 0);
  });
