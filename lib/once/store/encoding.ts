import type { Argument } from '../../redis/batch/batch-script.js';
import type { OnceOperation } from './once.operation.js';

/** The sizes of BATCH and GROUP in `lua/once.lua`. */
const BATCH_BYTES = 5;
const GROUP_BYTES = 39;

const areAlike = ({ terms: a, extra }: OnceOperation, { terms: b, extra: other }: OnceOperation) =>
  !extra === !other &&
  a.action === b.action &&
  a.ms === b.ms &&
  a.keep === b.keep &&
  a.rerun === b.rerun &&
  a.attempt === b.attempt &&
  a.generation === b.generation;

/** A batch's ARGV, as `lua/once.lua` describes them. */
export function encodeOperations(
  operations: readonly OnceOperation[],
  keyCount: number,
  channel: string,
): Argument[] {
  const groups: { first: OnceOperation; size: number }[] = [];
  const keys = new Set<string>();
  const extras: string[] = [];
  let names = '';
  for (const operation of operations) {
    const group = groups.at(-1);
    if (group && areAlike(group.first, operation)) group.size++;
    else groups.push({ first: operation, size: 1 });
    keys.add(operation.key);
    names += `${operation.token}\0${operation.fingerprint}\0`;
    if (operation.extra) extras.push(operation.extra);
  }

  const packed = Buffer.allocUnsafe(BATCH_BYTES + groups.length * GROUP_BYTES);
  let at = packed.writeUInt32LE(keyCount);
  packed[at++] = Number(keys.size < operations.length);
  for (const { first, size } of groups) {
    const { action, rerun, ms, keep, attempt, generation } = first.terms;
    at = packed.writeUInt32LE(size, at);
    for (const byte of [first.extra !== '', action, rerun]) packed[at++] = Number(byte);
    for (const double of [ms, keep, attempt, generation]) at = packed.writeDoubleLE(double, at);
  }
  return [packed, channel, names, ...extras];
}
