import { invalidOption } from '../common/checks.js';
import type { Argument } from '../redis/batch/batch-script.js';
import type { Script } from './definition.js';
import { ScriptError } from './script.errors.js';
import type { RedisKey } from '../redis/user-keys.js';

/** A value for `ARGV`. Numbers, bigints and booleans arrive as their text. */
export type ScriptArgument = string | number | bigint | boolean | Uint8Array;

/** What makes a call a `runOnce`. */
export interface Once {
  /** The encoded id. */
  readonly id: string;
  readonly keepForMs: number;
}

/** Half of what Redis accepts for one value by default. */
const MAX_ARGUMENT_BYTES = 256 * 2 ** 20;

function checkSize(bytes: number, where: string): void {
  if (bytes > MAX_ARGUMENT_BYTES)
    throw invalidOption(where, 'args', 'at most 256 MiB in all', bytes);
}

function checkArgument(value: unknown, where: string, index: number): Argument {
  if (typeof value === 'string' || (typeof value === 'number' && !Number.isNaN(value)))
    return value;
  if (typeof value === 'bigint' || typeof value === 'boolean') return String(value);
  if (ArrayBuffer.isView(value)) {
    checkSize(value.byteLength, where);
    // The call is sent later, and perhaps again, when the caller may have reused its buffer.
    return Buffer.from(new Uint8Array(value.buffer, value.byteOffset, value.byteLength));
  }
  throw invalidOption(
    where,
    `args[${index}]`,
    'a string, number, bigint, boolean or Buffer',
    value,
  );
}

/** A checked copy of a list of arguments. */
export function checkArguments(args: unknown, where: string): Argument[] {
  if (!Array.isArray(args)) throw invalidOption(where, 'args', 'an array', args);
  // The spread fills holes, which `map` would skip.
  const checked = [...(args as unknown[])].map((each, i) => checkArgument(each, where, i));
  // A UTF-16 unit takes at most three bytes, so most calls need no counting.
  if (sizeOf(checked) * 3 > MAX_ARGUMENT_BYTES) {
    checkSize(
      checked.reduce<number>(
        (sum, each) => sum + (typeof each === 'number' ? 0 : Buffer.byteLength(each)),
        0,
      ),
      where,
    );
  }
  return checked;
}

/** About how many bytes the arguments take. */
export function sizeOf(args: readonly Argument[]): number {
  let size = 0;
  for (const each of args) size += typeof each === 'number' ? 8 : each.length;
  return size;
}

function parsed(script: Script, reply: unknown): unknown {
  const { parse } = script;
  if (!parse) return reply;
  // Some schemas are functions too.
  if (!('~standard' in parse)) return parse(reply);
  const result = parse['~standard'].validate(reply);
  const unwrap = (outcome: Awaited<typeof result>) => {
    if (!outcome.issues) return outcome.value;
    const issues = outcome.issues.map((issue) => issue.message).join('; ');
    const reason = `it ran, but its reply does not fit "parse": ${issues}`;
    throw new ScriptError({ script: script.name, file: script.file, reason });
  };
  return 'then' in result ? result.then(unwrap) : unwrap(result);
}

/**
 * One call of a script, with checked input, on its way to a `ScriptRunner`. The runner ends it with
 * `succeed`, `raise` or `fail`, none of which throws.
 */
export class ScriptCall {
  /** The script ran to its end, whatever `parse` then made of the reply. */
  ran = false;
  /** The reply is that of an earlier `runOnce`. */
  replayed = false;
  /** Set by the runner, before it ends the call, if the script was slow in Redis. */
  slowMs: number | undefined;
  readonly result: Promise<unknown>;
  private resolve!: (value: unknown) => void;
  private reject!: (error: unknown) => void;

  constructor(
    readonly script: Script,
    readonly keys: RedisKey[],
    readonly args: Argument[],
    readonly once?: Once,
  ) {
    this.result = new Promise((resolve, reject) => {
      this.resolve = resolve;
      this.reject = reject;
    });
  }

  /** The script gave this reply, which goes through `parse`. */
  succeed(reply: unknown, replayed = false): void {
    this.ran = true;
    this.replayed = replayed;
    try {
      this.resolve(parsed(this.script, reply));
    } catch (error) {
      this.reject(error);
    }
  }

  /** The script failed with this message, which goes through `errors`. */
  raise(reason: string, line?: number, undoFailure?: string): void {
    const { name, file, errors } = this.script;
    const message = reason.replace(/^ERR /, '');
    const make = errors.get(message) ?? errors.get(message.split(/\s/, 1)[0]!);
    try {
      // Writes that remain must not pass for an everyday outcome.
      if (make && !undoFailure) this.reject(make(message));
      else this.reject(new ScriptError({ script: name, file, reason, line, undoFailure }));
    } catch (error) {
      this.reject(error);
    }
  }

  /** The call failed for a cause outside the script. */
  fail(error: unknown): void {
    this.reject(error);
  }
}
