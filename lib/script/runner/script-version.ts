import type { Replicas } from '../../common/checks.js';
import { RedisRefusedError } from '../../common/errors.js';
import { lua } from '../../redis/batch/batch-script.js';
import type { Argument, Lua, BatchScript } from '../../redis/batch/batch-script.js';
import type { Connection } from '../../redis/connection/connection.js';
import { Cost } from '../../redis/connection/cost.js';
import type { Script } from '../definition.js';
import { COMPARE_AND_SET_LUA } from '../lua.generated.js';
import type { ScriptCall } from '../script-call.js';
import { ScriptError } from '../script.errors.js';
import type { Records } from '../../redis/records.js';
import type { RedisKey } from '../../redis/user-keys.js';
import { compile, lineCount } from './compile.js';
import { placed } from './result.js';
import type { Report } from './result.js';
import { encode, ScriptOperation } from './script-operation.js';
import type { Environment, Version } from './version.js';

/** A script's text inside `lua/script.lua`, which runs a batch of its calls. */
export class ScriptVersion implements Version, BatchScript<ScriptOperation> {
  readonly lua: Lua;
  readonly sha: string;
  /** The number of lines in the user's text. Those past it are the package's. */
  readonly lines: number;
  readonly binary = true;
  readonly cost = new Cost();
  readonly alone: boolean;
  /** Only a rollback can stop a call that turns out to need the other node. */
  readonly staysPut: boolean;
  readonly records: Records;
  readonly onlyReads: boolean;
  readonly replicas: Replicas;
  readonly stamp: ((connection: Connection) => string) | undefined;
  private readonly parksKeys: boolean;
  /** The same text for `runOnce`, whose records other calls should not pay for. */
  private withRecords: ScriptVersion | undefined;

  constructor(
    private readonly script: Script,
    readonly source: string,
    private readonly environment: Environment,
    private readonly once = false,
  ) {
    const { manager, settings } = environment;
    const db = manager.options.db ?? 0;
    this.records = manager.records;
    this.alone = !script.batch;
    this.staysPut = !script.rollback && source !== COMPARE_AND_SET_LUA;
    const compiled = compile(source, { ...settings, rollback: script.rollback, once, db });
    // A count of replicas asks that what was read is on them, which only a write can make sure of.
    this.onlyReads = compiled.onlyReads && (script.replicas === 'auto' || script.replicas === 0);
    this.replicas = this.onlyReads ? 0 : script.replicas;
    this.parksKeys = compiled.parksKeys;
    this.stamp = once ? (connection) => this.records.stamp(connection) : undefined;
    this.lua = lua(compiled.text);
    this.sha = this.lua.sha;
    this.lines = lineCount(source);
  }

  async load(address: string): Promise<void> {
    const { main } = this.environment.manager;
    const load = (text: string) => main.ask(address, (client) => client.script('LOAD', text));
    await load(this.lua.source).catch(async (error: Error) => {
      // Alone, the user's text gets a message that does not speak of the code around it.
      if (error instanceof RedisRefusedError)
        await load(this.source).catch((own: Error) => (error = own));
      throw this.explained(error);
    });
  }

  run(call: ScriptCall, keys: readonly RedisKey[], slot: number): void {
    if (call.once && !this.once) {
      this.withRecords ??= new ScriptVersion(this.script, this.source, this.environment, true);
      return this.withRecords.run(call, keys, slot);
    }
    const { manager, group } = this.environment;
    const operation = new ScriptOperation(this, call, keys, manager.keys, slot);
    group.submit(this, slot, operation);
  }

  encode(
    operations: readonly ScriptOperation[],
    keys: Argument[],
    args: Argument[],
    slot: number,
    mayStop: boolean,
  ) {
    encode(operations, keys, args, mayStop);
    // A call may set each of its keys aside, to be brought back on failure (`undo/whole-keys.lua`).
    let spares = 0;
    if (this.parksKeys) for (const own of operations) spares = Math.max(spares, own.keys.length);
    for (let i = 0; i < spares; i++) keys.push(`${keys[0] as string}:undo:${i}`);
    // In a slot that is moving, Redis would stop the script, and its rollback, at the first key that
    // it had deleted. With one key missing from the start, the batch waits for the move to end.
    const space = this.environment.manager.keys;
    if (space.clustered) keys.push(space.absentKeyIn(slot));
  }

  /** Gets a batch's report, with the first of its calls. */
  reported(call: ScriptCall, [, , micros, calls, lines]: Report, sentAt: number): void {
    const { monitor } = this.environment;
    for (const [level, text] of lines ?? []) monitor.logged(this.script, level, String(text));
    // A server that cannot time a script says -1. The round trip is then the best bound.
    monitor.timed(call, micros < 0 ? performance.now() - sentAt : micros / 1000, calls);
  }

  /** Makes a `ScriptError` of a refusal that is about the user's text. */
  explained(error: Error): Error {
    if (!(error instanceof RedisRefusedError)) return error;
    if (!/compiling script|shebang|Script killed|Unexpected engine/i.test(error.reason))
      return error;
    const { reason, line } = placed(error.reason);
    const { name, file } = this.script;
    const hint = /near '#'/.test(reason) && line === 1 ? ' (a shebang needs Redis 7)' : '';
    const ownLine = line && Math.min(line, this.lines);
    return new ScriptError({ script: name, file, reason: reason + hint, line: ownLine });
  }
}
