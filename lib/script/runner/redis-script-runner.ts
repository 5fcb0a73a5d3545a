import { Inject, Injectable } from '@nestjs/common';
import type { OnApplicationBootstrap, OnModuleDestroy } from '@nestjs/common';
import { ConfigurationError, RedisUnavailableError } from '../../common/errors.js';
import { ConnectionManager } from '../../redis/connection-manager.js';
import type { Connection } from '../../redis/connection/connection.js';
import { INTERLOCK_OPTIONS } from '../../common/tokens.js';
import type { Script } from '../definition.js';
import type { ScriptCall } from '../script-call.js';
import type { LoadedScript, ScriptRunner } from '../script-runner.js';
import { scriptSettings } from '../script.options.js';
import type { ScriptModuleOptions } from '../script.options.js';
import { slotOfAll, withKeyPrefix } from '../../redis/user-keys.js';
import { ScriptEntry } from './script-entry.js';
import { ScriptMonitor } from './script-monitor.js';
import { ScriptReloader } from './script-reloader.js';
import type { Environment } from './version.js';

/** Keeps an app's scripts loaded in Redis, and sends their calls. */
@Injectable()
export class RedisScriptRunner implements ScriptRunner, OnApplicationBootstrap, OnModuleDestroy {
  private readonly environment: Environment;
  private readonly entries = new WeakMap<Script, ScriptEntry>();
  private readonly latest = new Map<string, ScriptEntry>();
  /** The scripts that rely on their name being theirs alone. */
  private readonly owners = new Map<string, ScriptEntry>();
  private readonly registered = new Set<ScriptEntry>();
  private readonly withFiles = new Set<ScriptEntry>();
  private readonly reloader = new ScriptReloader(this.withFiles);

  constructor(
    @Inject(INTERLOCK_OPTIONS) options: ScriptModuleOptions,
    @Inject(ConnectionManager) private readonly manager: ConnectionManager,
  ) {
    const settings = scriptSettings(options);
    const monitor = new ScriptMonitor(settings.slowMs);
    this.environment = { manager, settings, monitor, group: manager.openGroup() };
    for (const script of settings.scripts) this.register(script);
  }

  /** By now the module has registered the scripts of all decorators. */
  onApplicationBootstrap(): Promise<void> {
    const { manager } = this;
    return manager.booting(async () => {
      const [loaded] = await Promise.all([
        manager.connect().then((connections) => new Set(connections)),
        this.registered.size > 0 && manager.connect(this.environment.group),
      ]);
      await Promise.all(Array.from(loaded, (connection) => this.preload(connection)));
      manager.main.onReady((connection) => {
        // If this fails, the next call brings the source, and gets the error.
        if (!loaded.delete(connection)) this.preload(connection).catch(() => {});
      });
      if (this.environment.settings.reload) this.reloader.watch();
    });
  }

  onModuleDestroy(): void {
    this.reloader.stop();
  }

  register(script: Script): void {
    const entry = this.entryOf(script);
    this.claimName(entry);
    this.registered.add(entry);
  }

  run(call: ScriptCall): void {
    const { script } = call;
    const space = this.manager.keys;
    const entry = this.entryOf(script);
    if (call.once) this.claimName(entry);
    const keys = withKeyPrefix(space, call.keys);
    const slot = slotOfAll(space, keys, script.where) ?? space.baseSlotFor(script.name);
    entry.version.run(call, keys, slot);
  }

  list(): LoadedScript[] {
    return Array.from(this.latest.values(), ({ script, version: { sha } }) => {
      const { name, kind, file } = script;
      return { name, kind, file, sha, ...this.environment.monitor.reportOn(script) };
    });
  }

  reload(): Promise<string[]> {
    return this.reloader.reload();
  }

  private entryOf(script: Script): ScriptEntry {
    let entry = this.entries.get(script);
    if (entry) return entry;
    entry = this.latest.get(script.name);
    if (!entry?.serves(script)) entry = new ScriptEntry(script, this.environment);
    this.entries.set(script, entry);
    this.latest.set(script.name, entry);
    if (script.file) this.withFiles.add(entry);
    return entry;
  }

  /** Two scripts of one name would replay each other's `runOnce` replies. */
  private claimName(entry: ScriptEntry): void {
    const { name } = entry.script;
    const owner = this.owners.get(name);
    if (!owner) this.owners.set(name, entry);
    else if (!owner.hasTextOf(entry.script)) {
      throw new ConfigurationError(`Two different scripts are named "${name}". Rename one.`);
    }
  }

  private async preload({ address }: Connection): Promise<void> {
    const loads = Array.from(this.registered, ({ version }) =>
      version.load(address).catch((error) => {
        if (!(error instanceof RedisUnavailableError)) throw error;
      }),
    );
    await Promise.all(loads);
  }
}
