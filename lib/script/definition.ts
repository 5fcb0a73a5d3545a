import { resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { StandardSchemaV1 } from '@standard-schema/spec';
import {
  checkBoolean,
  checkFunction,
  checkKnown,
  checkReplicas,
  checkText,
  invalidOption,
} from '../common/checks.js';
import type { Replicas } from '../common/checks.js';
import { ConfigurationError } from '../common/errors.js';

/** Checks a reply and gives it a type: a function, or a schema of Zod, Valibot or the like. */
// The function says what it expects of the reply, as `Number` and `JSON.parse` do.
// oxlint-disable-next-line typescript/no-explicit-any
export type ReplyParser<T> = StandardSchemaV1<unknown, T> | ((reply: any) => T | Promise<T>);

/** The options of `defineFunction`. */
export interface FunctionOptions<T> {
  /** Names it in errors, events and `runOnce` records. For a function, its registered name. */
  name: string;
  /** The Lua text. */
  lua?: string;
  /** The file with the Lua text, in place of `lua`. A relative path starts at the working folder. */
  file?: string | URL;
  /** Checks the reply, and gives it its type. Without it, the reply is `unknown`. */
  parse?: ReplyParser<T>;
  /** What to throw for an error of the script, by its whole message or else its first word. */
  errors?: Record<string, (reason: string) => Error>;
  /** Gives every string of the reply as a Buffer. By default only those that are not UTF-8. */
  binary?: boolean;
  /** How many replicas must acknowledge a run before it counts. Default `'auto'`. */
  replicas?: Replicas;
}

/** The options of `defineScript`. */
export interface ScriptOptions<T> extends FunctionOptions<T> {
  /** Whether a run that fails is undone. Default `true`. */
  rollback?: boolean;
  /**
   * Whether calls may share a script run. Default `true`. With `false`, `SCRIPT KILL` can end a call
   * that has not written, whatever its neighbours did.
   */
  batch?: boolean;
}

const SHARED = ['name', 'lua', 'file', 'parse', 'errors', 'binary', 'replicas'];

/** A Lua script or Redis function whose reply is a `T`. It belongs to no app, and never changes. */
export class Script<T = unknown> {
  /** Names it in errors, events and `runOnce` records. */
  readonly name: string;
  /** The Lua text, unless that is in a file. */
  readonly lua: string | undefined;
  /** The absolute path of its file, if it has one. */
  readonly file: string | undefined;
  /** What checks the reply. */
  readonly parse: ReplyParser<T> | undefined;
  /** What is thrown for each of its errors. */
  readonly errors: ReadonlyMap<string, (reason: string) => Error>;
  /** Whether every string of the reply is a Buffer. */
  readonly binary: boolean;
  /** How many replicas must acknowledge a run. */
  readonly replicas: Replicas;
  /** Whether a run that fails is undone. */
  readonly rollback: boolean;
  /** Whether calls may share a script run. */
  readonly batch: boolean;
  /** Starts messages about a call. @internal */
  readonly where: string;

  /** @internal */
  constructor(
    /** Whether `defineScript` or `defineFunction` made it. */
    readonly kind: 'script' | 'function',
    options: ScriptOptions<T>,
  ) {
    const isScript = kind === 'script';
    const definer = isScript ? 'defineScript' : 'defineFunction';
    checkKnown(options, isScript ? [...SHARED, 'rollback', 'batch'] : SHARED, definer);
    this.name = checkText(options.name, definer, 'name');
    this.where = `Script "${this.name}"`;
    const where = `${definer}("${this.name}")`;
    const { lua, file, parse, errors = {}, binary = false, replicas = 'auto' } = options;
    if (lua === undefined ? file === undefined && isScript : file !== undefined) {
      throw new ConfigurationError(`${where}: give either "lua" or "file".`);
    }
    this.lua = lua === undefined ? undefined : checkText(lua, where, 'lua');
    this.file = file === undefined ? undefined : pathOf(file, where);
    if (parse !== undefined && typeof parse !== 'function' && !parse?.['~standard']) {
      throw invalidOption(where, 'parse', 'a function or a Standard Schema', parse);
    }
    this.parse = parse;
    if (typeof errors !== 'object' || errors === null || Symbol.iterator in errors) {
      throw invalidOption(where, 'errors', 'an object of functions', errors);
    }
    this.errors = new Map(
      Object.entries(errors).map(([message, make]) => [
        message.replace(/^ERR /, ''),
        checkFunction(make, where, `errors.${message}`),
      ]),
    );
    this.binary = checkBoolean(binary, where, 'binary');
    this.replicas = checkReplicas(replicas, where);
    this.rollback = checkBoolean(options.rollback ?? isScript, where, 'rollback');
    this.batch = checkBoolean(options.batch ?? isScript, where, 'batch');
  }
}

function pathOf(file: string | URL, where: string): string {
  const text = checkText(file instanceof URL ? file.href : file, where, 'file');
  return text.startsWith('file:') ? fileURLToPath(text) : resolve(text);
}

export function checkScript(value: unknown, where: string, name: string): Script {
  if (value instanceof Script) return value;
  throw invalidOption(where, name, 'made by defineScript or defineFunction', value);
}

/**
 * Defines a Lua script, written as for `EVAL`. A run that fails leaves its keys as they were.
 *
 * @example
 * const buy = defineScript({
 *   name: 'buy',
 *   file: new URL('./buy.lua', import.meta.url),
 *   parse: Number,
 *   errors: { SOLD_OUT: () => new GoneException() },
 * });
 */
export function defineScript<T = unknown>(options: ScriptOptions<T>): Script<T> {
  return new Script('script', options);
}

/**
 * Defines a Redis 7 function, to be called with `FCALL`. `lua` or `file` is its whole library; with
 * neither, the library must already be in Redis. A function that fails is not rolled back.
 *
 * @example
 * const reserve = defineFunction({ name: 'reserve', file: 'lua/stock-library.lua' });
 */
export function defineFunction<T = unknown>(options: FunctionOptions<T>): Script<T> {
  return new Script('function', options);
}
