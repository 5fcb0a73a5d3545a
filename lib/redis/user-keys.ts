import { invalidOption } from '../common/checks.js';
import { InterlockError, InvalidKeyError } from '../common/errors.js';
import { checkKeySize, encodePart, MAX_KEY_BYTES } from '../common/keys.js';
import type { KeySpace } from './key-space.js';

/** A key of the app's own, as Redis knows it. It gets ioredis's `keyPrefix`, but no `prefix`. */
export type RedisKey = string | Buffer;

/** On Cluster, the keys of one script or transaction are not all in one slot. */
export class CrossSlotError extends InterlockError {
  constructor(where: string, first: RedisKey, other: RedisKey) {
    super('CROSS_SLOT', {
      message: 'The keys of one call are in different Cluster slots',
      detail:
        `${where}: the keys "${String(first)}" and "${String(other)}" are in different Cluster ` +
        'slots. Give all its keys the same hash tag, as in sale:{42}:stock and sale:{42}:buyers.',
    });
  }
}

function checkUserKey(key: unknown, where: string): RedisKey {
  if (typeof key === 'string' && key !== '') return checkKeySize(key, where);
  if (!Buffer.isBuffer(key)) return encodePart(key, where);
  if (key.length > 0 && key.length <= MAX_KEY_BYTES) return Buffer.from(key);
  throw new InvalidKeyError(where, `a key must have 1 to ${MAX_KEY_BYTES} bytes.`);
}

/** A checked copy of a list of keys. */
export function checkUserKeys(keys: unknown, where: string): RedisKey[] {
  if (!Array.isArray(keys)) throw invalidOption(where, 'keys', 'an array', keys);
  // Not `[]`: V8 would come to make such lists in its old heap, where they keep their items alive.
  return [...(keys as unknown[])].map((key) => checkUserKey(key, where));
}

export function withKeyPrefix({ keyPrefix }: KeySpace, keys: RedisKey[]): RedisKey[] {
  if (keyPrefix === '') return keys;
  return keys.map((key) =>
    typeof key === 'string' ? keyPrefix + key : Buffer.concat([Buffer.from(keyPrefix), key]),
  );
}

export const shareKey = (some: readonly RedisKey[], others: readonly RedisKey[]): boolean =>
  some.some((key) => others.some((other) => String(key) === String(other)));

/** The one slot of these whole keys, or `undefined` if there are none. */
export function slotOfAll(
  space: KeySpace,
  keys: readonly RedisKey[],
  where: string,
): number | undefined {
  if (keys.length === 0) return undefined;
  const slot = space.slotOf(keys[0]!);
  for (let i = 1; i < keys.length; i++) {
    if (space.slotOf(keys[i]!) !== slot) throw new CrossSlotError(where, keys[0]!, keys[i]!);
  }
  return slot;
}
