import { Inject, Injectable } from '@nestjs/common';
import { checkDuration, checkKnown, invalidOption } from '../common/checks.js';
import type { AnyText, Duration, WithAnyText } from '../common/checks.js';
import { ConfigurationError } from '../common/errors.js';
import { InterlockEvents } from '../common/events.js';
import { encodeKey } from '../common/keys.js';
import type { Key } from '../common/keys.js';
import { checkScript, defineScript } from './definition.js';
import type { Script } from './definition.js';
import { COMPARE_AND_SET_LUA } from './lua.generated.js';
import { checkArguments, ScriptCall } from './script-call.js';
import type { Once, ScriptArgument } from './script-call.js';
import { ScriptRunner } from './script-runner.js';
import type { LoadedScript } from './script-runner.js';
import { checkUserKeys } from '../redis/user-keys.js';
import type { RedisKey } from '../redis/user-keys.js';

/** What a script finds in `KEYS` and `ARGV`. */
export interface ScriptInput {
  /** `KEYS`. Build them with the `key` tag. None by default. */
  keys?: readonly RedisKey[];
  /** `ARGV`. None by default. */
  args?: readonly ScriptArgument[];
}

/** The options of `runOnce`. */
export interface RunOnceInput extends ScriptInput {
  /** How long the id is remembered, from its first run. Default `'24h'`. */
  keepFor?: Duration;
}

/** What `runOnce` gives. */
export interface RunOnceResult<T> {
  /** The script's reply, after its `parse`. */
  reply: T;
  /** The script did not run: this is the reply of the id's first run. */
  replayed: boolean;
}

const INPUT = ['keys', 'args'];
const ONCE_INPUT = [...INPUT, 'keepFor'];

const compareAndSet = defineScript({
  name: 'interlock:compare-and-set',
  lua: COMPARE_AND_SET_LUA,
  // Its one write is its last step.
  rollback: false,
  parse: (reply) => reply === 1,
});

function callOf(script: Script, { keys = [], args = [] }: ScriptInput, once?: Once): ScriptCall {
  const { where } = script;
  return new ScriptCall(script, checkUserKeys(keys, where), checkArguments(args, where), once);
}

/**
 * Runs Lua scripts and Redis functions.
 *
 * @example
 * const left = await scripts.run(buy, { keys: [key`stock:${sku}`], args: [user.id] });
 */
@Injectable()
export class ScriptService {
  constructor(
    @Inject(ScriptRunner) private readonly runner: ScriptRunner,
    @Inject(InterlockEvents) private readonly events: InterlockEvents,
  ) {}

  /** Runs a script, at most once and all or nothing, and gives its reply. */
  run<T>(script: Script<T>, input: ScriptInput = {}): Promise<T> {
    try {
      checkScript(script, 'ScriptService.run', 'script');
      checkKnown(input, INPUT, 'ScriptService.run');
      return this.start(callOf(script, input)) as Promise<T>;
    } catch (error) {
      return Promise.reject(error);
    }
  }

  /**
   * Runs a script unless it has already succeeded with this id and these keys, in any process. A
   * repeat gets the first reply, or an `IdempotencyError` if its arguments differ.
   *
   * @example
   * const { reply, replayed } = await scripts.runOnce(buy, [user.id, requestId], { keys, args });
   */
  async runOnce<T, D extends string = string>(
    script: Script<T>,
    id: Key,
    input: WithAnyText<RunOnceInput, D> = {},
  ): Promise<RunOnceResult<T>> {
    const where = 'ScriptService.runOnce';
    if (checkScript(script, where, 'script').kind === 'function') {
      throw new ConfigurationError(`${where}: "${script.name}" is a function. Use a script.`);
    }
    checkKnown(input, ONCE_INPUT, where);
    const keepForMs = checkDuration(input.keepFor ?? 86_400_000, where, 'keepFor', 1);
    const call = callOf(script, input, { id: encodeKey(id, where), keepForMs });
    return { reply: (await this.start(call)) as T, replayed: call.replayed };
  }

  /**
   * Sets a string to `next` if it is `expected`, and tells whether it was. `null` stands for a
   * missing key on either side. Without `ttl` the key keeps its expiry.
   *
   * @example
   * const paid = await scripts.compareAndSet(key`order:${id}:state`, 'created', 'paid');
   */
  async compareAndSet<D extends string = string>(
    key: RedisKey,
    expected: ScriptArgument | null,
    next: ScriptArgument | null,
    options: { ttl?: AnyText<D> } = {},
  ): Promise<boolean> {
    const where = 'ScriptService.compareAndSet';
    checkKnown(options, ['ttl'], where);
    const ttlMs = options.ttl === undefined ? 0 : checkDuration(options.ttl, where, 'ttl', 1);
    const flagged = (value: ScriptArgument | null, name: string) => {
      if (value === undefined) throw invalidOption(where, name, 'a value, or null for none', value);
      return value === null ? [0, ''] : [1, value];
    };
    const args = [...flagged(expected, 'expected'), ...flagged(next, 'next'), ttlMs];
    return this.run(compareAndSet, { keys: [key], args });
  }

  /** The scripts and functions that this app has loaded at boot or run since. */
  list(): LoadedScript[] {
    return this.runner.list();
  }

  /**
   * Loads the script files that have changed, and gives the names of their scripts. A file that does
   * not compile keeps its old version, and this rejects with its error once the others are loaded.
   */
  reload(): Promise<string[]> {
    return this.runner.reload();
  }

  /** @internal */
  register(script: Script): void {
    this.runner.register(script);
  }

  /** @internal */
  start(call: ScriptCall): Promise<unknown> {
    const result = this.events.observed ? this.observe(call) : call.result;
    try {
      this.runner.run(call);
    } catch (error) {
      call.fail(error);
    }
    return result;
  }

  /** Listeners run in the caller's async context, where its trace is. */
  private async observe(call: ScriptCall): Promise<unknown> {
    const { name } = call.script;
    const startedAt = performance.now();
    let failure: { error: unknown } | undefined;
    try {
      return await call.result;
    } catch (error) {
      failure = { error };
      throw error;
    } finally {
      const durationMs = performance.now() - startedAt;
      const { slowMs } = call;
      if (slowMs !== undefined) this.events.emit('script.slow', { name, durationMs: slowMs });
      this.events.emit('script.finished', { name, durationMs, ...failure });
    }
  }
}
