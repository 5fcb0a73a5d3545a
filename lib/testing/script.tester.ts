import { invalidOption } from '../common/checks.js';
import { checkScript } from '../script/definition.js';
import type { Script } from '../script/definition.js';
import type { ScriptCall } from '../script/script-call.js';
import type { ScriptRunner } from '../script/script-runner.js';
import { IdempotencyError } from '../common/idempotency.error.js';
import { needsRedis } from './offline.js';

/** One run of a script. A `runOnce` that is replayed makes none. */
export interface ScriptRun {
  /** The script's name. */
  name: string;
  /** Its `KEYS`. */
  keys: (string | Buffer)[];
  /** Its `ARGV`. */
  args: (string | number | Buffer)[];
}

/** What Redis can reply. Its numbers are whole. */
export type RedisReply = string | number | Buffer | null | readonly RedisReply[];

/** A reply, or `{ err }` for a script that fails with that message. */
export type StubResult = RedisReply | { err: string };

type Stub = StubResult | ((run: ScriptRun) => StubResult);

function isReply(value: unknown): value is RedisReply {
  if (Array.isArray(value)) return value.every(isReply);
  if (typeof value === 'number') return Number.isInteger(value);
  return value === null || typeof value === 'string' || Buffer.isBuffer(value);
}

function checkResult(result: StubResult, name: string): StubResult {
  if (isReply(result) || typeof result?.err === 'string') return result;
  const expected = 'as Redis gives it, before "parse": a string, integer, Buffer, null or list';
  throw invalidOption(`The stub of "${name}"`, 'reply', `${expected}, or { err }`, result);
}

/** Watches and stubs the scripts of a test. No Lua runs, and a script with no stub is an error. */
export class ScriptTester {
  /** Every run so far, in order. */
  readonly calls: ScriptRun[] = [];
  /** @internal */
  readonly runner: ScriptRunner = {
    register: (script) => this.known.set(script.name, script),
    run: (call) => this.run(call),
    list: () =>
      Array.from(this.known.values(), ({ name, kind, file }) => {
        return { name, kind, file, sha: undefined, slowRuns: 0, slowestMs: 0 };
      }),
    reload: async () => [],
  };
  private readonly known = new Map<string, Script>();
  private readonly stubs = new Map<string, Stub>();
  private readonly remembered = new Map<string, { args: string; reply: unknown; until: number }>();

  /**
   * Sets what a script, given itself or by name, answers from now on. The answer goes through its
   * `parse` or `errors`. A function gives it for each run; what that throws reaches the caller as is.
   *
   * @example
   * const { scripts } = app.get(InterlockTester);
   * scripts.stub(buy, ({ args }) => (args[0] === 'ann' ? 41 : { err: 'SOLD_OUT' }));
   */
  stub(script: Script | string, result: StubResult | ((run: ScriptRun) => StubResult)): void {
    const name =
      typeof script === 'string' ? script : checkScript(script, 'ScriptTester.stub', 'script').name;
    this.stubs.set(name, typeof result === 'function' ? result : checkResult(result, name));
  }

  /** @internal */
  reset(): void {
    this.calls.length = 0;
    this.stubs.clear();
    this.remembered.clear();
  }

  private run(call: ScriptCall): void {
    const { script, keys, once } = call;
    this.runner.register(script);
    const id = JSON.stringify([script.name, once?.id, keys]);
    const args = JSON.stringify(call.args.map((arg) => (typeof arg === 'number' ? `${arg}` : arg)));
    const first = this.remembered.get(id);
    if (first && first.until > performance.now()) {
      if (first.args !== args) throw IdempotencyError.reusedBy(script.name);
      return call.succeed(first.reply, true);
    }
    const reply = this.answer({ name: script.name, keys, args: call.args });
    if (!isReply(reply)) return call.raise(reply.err);
    if (once) this.remembered.set(id, { args, reply, until: performance.now() + once.keepForMs });
    call.succeed(reply);
  }

  private answer(run: ScriptRun): StubResult {
    this.calls.push(run);
    const stub = this.stubs.get(run.name);
    if (stub === undefined) {
      const fix = `Give its reply with tester.scripts.stub('${run.name}', reply)`;
      throw needsRedis(`Script "${run.name}" was run`, fix);
    }
    return typeof stub === 'function' ? checkResult(stub(run), run.name) : stub;
  }
}
