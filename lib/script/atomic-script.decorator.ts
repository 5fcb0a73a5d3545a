import { Logger } from '@nestjs/common';
import { checkKnown, invalidOption } from '../common/checks.js';
import { ConfigurationError, detailOf } from '../common/errors.js';
import { decorateMethod, nameOf } from '../nest/decorated-method.js';
import type { AnyMethod, AsyncMethodDecorator } from '../nest/decorator.types.js';
import { RANK } from '../nest/layer.js';
import type { Around, Layer } from '../nest/layer.js';
import { checkScript } from './definition.js';
import type { Script } from './definition.js';
import { checkArguments, ScriptCall } from './script-call.js';
import type { ScriptArgument } from './script-call.js';
import { ScriptService } from './script.service.js';
import { checkUserKeys } from '../redis/user-keys.js';
import type { RedisKey } from '../redis/user-keys.js';

/** The options of `@AtomicScript` on a method of type `M`. */
export interface AtomicScriptOptions<M extends AnyMethod = AnyMethod> {
  /** `KEYS`: a list, or a function of the method's arguments. */
  keys?: readonly RedisKey[] | ((...args: Parameters<M>) => readonly RedisKey[]);
  /** `ARGV`: a list, or a function of the method's arguments. */
  args?: readonly ScriptArgument[] | ((...args: Parameters<M>) => readonly ScriptArgument[]);
  /** Runs with the same keys and arguments if the script succeeded and the method then did not. */
  onFailure?: Script;
}

interface ReplyParameter {
  index: number;
  script: Script | undefined;
  /** The `typeof` that the parameter is declared with, if that is a primitive type. */
  type: string | undefined;
}

const REPLY_PARAMETERS = Symbol('REPLY_PARAMETERS');
const PRIMITIVES = new Map<unknown, string>(
  [Number, String, Boolean, BigInt].map((type) => [type, type.name.toLowerCase()]),
);
const logger = new Logger('Interlock');

function replyParametersOf(prototype: object, key: string | symbol): ReplyParameter[] {
  return (Reflect.getOwnMetadata(REPLY_PARAMETERS, prototype, key) ?? []) as ReplyParameter[];
}

/** A list or a function that gives one, as a function that gives a checked list. */
function listFrom<T>(
  given: unknown,
  check: (list: unknown, where: string) => T[],
  where: string,
  name: string,
): (args: unknown[]) => T[] {
  if (typeof given === 'function') return (args) => check((given as AnyMethod)(...args), where);
  if (!Array.isArray(given)) throw invalidOption(where, name, 'a function or an array', given);
  const list = check(given, where);
  return () => list;
}

/**
 * The compiler cannot check a parameter that names no script, or one without `parse`. A mismatch only
 * logs: the script has written by then, and to fail the call would lose what it has taken.
 */
function checkReply(parameter: ReplyParameter, script: Script, reply: unknown, where: string) {
  const { index, type } = parameter;
  if (!type || typeof reply === type || reply === null || reply === undefined) return;
  parameter.type = undefined;
  const found = typeof reply === 'object' ? 'an object' : `a ${typeof reply}`;
  logger.error(
    `${where}: parameter ${index + 1} is a ${type}, but the reply of "${script.name}" is ${found}. ` +
      'Give the script a "parse", and name it in @ScriptReply(script) for the compiler to check.',
  );
}

function around(
  service: ScriptService,
  script: Script,
  options: AtomicScriptOptions,
  replies: ReplyParameter[],
  where: string,
): Around {
  checkScript(script, where, 'script');
  checkKnown(options, ['keys', 'args', 'onFailure'], where);
  const keysOf = listFrom(options.keys ?? [], checkUserKeys, where, 'keys');
  const argsOf = listFrom(options.args ?? [], checkArguments, where, 'args');
  // An import cycle leaves it undefined, and failures would then go uncompensated in silence.
  const onFailure = 'onFailure' in options && checkScript(options.onFailure, where, 'onFailure');

  service.register(script);
  if (onFailure) service.register(onFailure);

  const compensate = async ({ ran, keys, args }: ScriptCall) => {
    if (!onFailure || !ran) return;
    await service.start(new ScriptCall(onFailure, keys, args)).catch((error) => {
      const left = `The writes of "${script.name}" may remain`;
      logger.error(`${where}: "${onFailure.name}" (onFailure) failed. ${left}: ${detailOf(error)}`);
    });
  };

  return async (call, next) => {
    const run = new ScriptCall(script, keysOf(call.args), argsOf(call.args));
    try {
      const reply = await service.start(run);
      // The method will not run for a caller that has left.
      if (call.unsubscribed?.aborted) return await compensate(run);
      for (const parameter of replies) {
        checkReply(parameter, script, reply, where);
        call.args[parameter.index] = reply;
      }
      return await next();
    } catch (error) {
      await compensate(run);
      throw error;
    }
  };
}

/**
 * Runs a script, and then the method. If the script fails, the method does not run. It runs inside
 * the method's limits and locks, and inside any other decorator that is written above it.
 *
 * @example
 * @Post(':sku')
 * @AtomicScript(buy, { keys: (sku) => [key`stock:${sku}`], onFailure: restock })
 * async order(@Param('sku') sku: string, @ScriptReply(buy) left: number) {}
 */
export function AtomicScript<M extends AnyMethod = AnyMethod>(
  script: Script,
  options: AtomicScriptOptions<M> = {},
): AsyncMethodDecorator<M> {
  const decorate: MethodDecorator = (prototype, key, descriptor) => {
    const where = nameOf(prototype, key);
    const isOurs = (parameter: ReplyParameter): boolean =>
      parameter.script
        ? parameter.script === script
        : method.layers.findLast(({ decorator }) => decorator === layer.decorator) === layer;
    const layer: Layer<ScriptService> = {
      decorator: '@AtomicScript',
      where,
      rank: RANK.asWritten,
      service: ScriptService,
      prepare: (service) =>
        around(
          service,
          script,
          options as AtomicScriptOptions,
          replyParametersOf(prototype, key).filter(isOurs),
          `@AtomicScript on ${where}`,
        ),
    };
    const method = decorateMethod(layer.decorator, [prototype, key, descriptor], layer);
  };
  return decorate as AsyncMethodDecorator<M>;
}

/** A decorator for a parameter that can take a `T`. A private method's cannot be checked. */
export type ReplyDecorator<T> = <C, K extends string | symbol | undefined, I extends number>(
  prototype: C,
  key: K,
  index: I &
    (C extends Record<K & string, (...args: infer A) => unknown>
      ? [T] extends [A[I]]
        ? unknown
        : "the parameter cannot take the script's reply"
      : unknown),
) => void;

/**
 * Marks the parameter that gets this script's reply, and has the compiler check its type. Pipes do
 * not see it.
 *
 * @example
 * @AtomicScript(buy, { keys: (sku) => [key`stock:${sku}`] })
 * async order(sku: string, @ScriptReply(buy) left?: number) {}
 */
export function ScriptReply<T>(
  script: Script<T>,
): unknown extends T ? ParameterDecorator : ReplyDecorator<T>;
/** Marks the parameter that gets the reply of the method's last `@AtomicScript`, unchecked. */
export function ScriptReply(): ParameterDecorator;
export function ScriptReply(script?: Script): ParameterDecorator {
  return (prototype, key, index) => {
    if (key === undefined) {
      throw new ConfigurationError('@ScriptReply works on the parameters of methods only.');
    }
    const declared = Reflect.getOwnMetadata('design:paramtypes', prototype, key) as
      unknown[] | undefined;
    const type = PRIMITIVES.get(declared?.[index]);
    const parameters = [...replyParametersOf(prototype, key), { index, script, type }];
    Reflect.defineMetadata(REPLY_PARAMETERS, parameters, prototype, key);
  };
}
