import { createHash } from 'node:crypto';
import type { Replicas } from '../../common/checks.js';
import { RedisUnavailableError } from '../../common/errors.js';
import type { KeySpace } from '../../redis/key-space.js';
import type { Argument, Operation } from '../../redis/batch/batch-script.js';
import { UNAVAILABLE_STATES } from '../../redis/connection/replies.js';
import { sizeOf } from '../script-call.js';
import type { ScriptCall } from '../script-call.js';
import { IdempotencyError } from '../../common/idempotency.error.js';
import type { RedisKey } from '../../redis/user-keys.js';
import { isReport, placed, replyOf, RESULT } from './result.js';
import type { ScriptVersion } from './script-version.js';

/** 128 bits that tell lists apart, wherever their items begin and end. */
function digest(items: readonly Argument[]): string {
  const hash = createHash('sha256');
  for (const item of items) {
    const value = typeof item === 'number' ? String(item) : item;
    hash.update(`${Buffer.byteLength(value)}:`).update(value);
  }
  return hash.digest('base64url').slice(0, 22);
}

/** One call of a script, as a part of a batch. */
export class ScriptOperation implements Operation {
  readonly replicas: Replicas;
  readonly bytes: number;
  /** The key that remembers a `runOnce`. */
  readonly record: string | undefined;

  constructor(
    private readonly version: ScriptVersion,
    readonly call: ScriptCall,
    /** With `keyPrefix`. */
    readonly keys: readonly RedisKey[],
    space: KeySpace,
    slot: number,
  ) {
    const { script, once } = call;
    this.replicas = version.replicas;
    this.bytes = sizeOf(call.args);
    this.record = once && space.keyIn(slot, `once:${digest([script.name, once.id, ...keys])}`);
  }

  needsReplicas(reply: readonly unknown[], at: number): boolean {
    const entry = reply[at];
    const result = isReport(entry) ? entry[1] : entry;
    return !(Array.isArray(result) && result[0] === RESULT.failed && this.call.script.rollback);
  }

  settle(reply: readonly unknown[], at: number, sentAt: number): void {
    const { call } = this;
    const { name, binary } = call.script;
    let result = reply[at];
    if (isReport(result)) {
      this.version.reported(call, result, sentAt);
      result = result[1];
    }
    const { records } = this.version;
    if (!Array.isArray(result) || result[0] === RESULT.table || result[0] === RESULT.list) {
      if (this.record) records.wrote(result);
      call.succeed(replyOf(result, binary));
    } else if (result[0] === RESULT.noRecord) {
      call.fail(records.refusal('runOnce records', String(result[1])));
    } else if (result[0] === RESULT.replayed) call.succeed(replyOf(result[1], binary), true);
    else if (result[0] === RESULT.mismatch) call.fail(IdempotencyError.reusedBy(name));
    else this.failed(String(result[1]), result[2] as number, result[3] as Buffer | undefined);
  }

  fail(error: Error): void {
    this.call.fail(this.version.explained(error));
  }

  private failed(message: string, stackLine: number, undoFailure: Buffer | undefined): void {
    const { reason, line = Infinity } = placed(message);
    // Redis refuses only a script's first write for lack of memory, so nothing has changed.
    if (reason.startsWith('OOM command not allowed')) {
      return this.call.fail(new RedisUnavailableError('not-run', UNAVAILABLE_STATES.get('OOM')!));
    }
    const ownLine = line <= this.version.lines ? line : stackLine || undefined;
    this.call.raise(reason, ownLine, undoFailure && placed(String(undoFailure)).reason);
  }
}

function sameKeys(a: readonly RedisKey[], b: readonly RedisKey[]): boolean {
  if (a.length !== b.length) return false;
  for (let i = 0; i < a.length; i++) if (a[i] !== b[i]) return false;
  return true;
}

/** Calls of one shape, in the order of the numbers that `lua/script.lua` reads. */
interface Run {
  calls: number;
  readonly keyCount: number;
  readonly argCount: number;
  keyStep: number;
}

function packed(runs: readonly Run[], mayStop: boolean): Buffer {
  const bytes = Buffer.allocUnsafe(1 + 16 * runs.length);
  let at = bytes.writeUInt8(Number(mayStop));
  for (const { calls, keyCount, argCount, keyStep } of runs) {
    for (const count of [calls, keyCount, argCount, keyStep]) at = bytes.writeUInt32LE(count, at);
  }
  return bytes;
}

/** Writes a batch in the form that `lua/script.lua` reads. */
export function encode(
  operations: readonly ScriptOperation[],
  keys: Argument[],
  args: Argument[],
  mayStop: boolean,
) {
  const runsAt = args.push('') - 1;
  const runs: Run[] = [];
  let run: Run | undefined;
  let previous: readonly RedisKey[] = [];
  for (const { call, record, keys: named } of operations) {
    const own = record ? [...named, record] : named;
    const values = record ? [...call.args, digest(call.args), call.once!.keepForMs] : call.args;
    const keyStep = sameKeys(previous, own) ? 0 : own.length;
    const alike = run?.keyCount === own.length && run.argCount === values.length;
    // A run's second call decides whether its calls share their keys.
    if (run && alike && (run.calls === 1 || run.keyStep > 0 || keyStep === 0)) {
      if (++run.calls === 2) run.keyStep = keyStep;
    } else {
      run = { calls: 1, keyCount: own.length, argCount: values.length, keyStep: own.length };
      runs.push(run);
    }
    if (run.keyStep > 0) for (const key of own) keys.push(key);
    for (const value of values) args.push(value);
    previous = own;
  }
  args[runsAt] = packed(runs, mayStop);
}
