import { RedisRefusedError, RedisUnavailableError } from '../../common/errors.js';
import type { LockRuntime } from '../../lock/lock.runtime.js';
import type { StoreListener } from '../../lock/store/lock.store.js';
import { ServerStore } from '../../lock/store/server.store.js';
import { lua } from '../../redis/batch/batch-script.js';
import type { Argument, BatchScript } from '../../redis/batch/batch-script.js';
import type { ConnectionManager } from '../../redis/connection-manager.js';
import type { Connection } from '../../redis/connection/connection.js';
import { UNAVAILABLE_STATES } from '../../redis/connection/replies.js';
import { Sweeper } from '../../redis/sweeper.js';
import { ONCE_LUA } from '../lua.generated.js';
import { encodeOperations } from './encoding.js';
import { HAND_OVER_MS, OnceAction } from './once.operation.js';
import type { OnceOperation } from './once.operation.js';
import type { OnceStore } from './once.store.js';

/** As in the locks' `state.lua`. */
const FULL = -2;
/** As in `lua/once.lua`. */
const FAILED = 0;
const REFUSED = -1;
/** A longer outcome is a batch of its own, so that no batch holds Redis for long. */
const LARGE_OUTCOME = 32_768;
const PAGE = 200;

/** Records in the module's Redis, on the connections of its locks and under their pause. */
export class RedisOnceStore implements OnceStore, BatchScript<OnceOperation> {
  readonly lua = lua(ONCE_LUA);
  readonly processId: string;
  private readonly server: ServerStore;
  private readonly sweeper: Sweeper;
  private readonly singly: BatchScript<OnceOperation> = {
    lua: this.lua,
    alone: true,
    reroute: (operation) => this.reroute(operation),
    encode: (operations, keys, args, slot) => this.encode(operations, keys, args, slot),
    stamp: (connection, slot) => this.stamp(connection, slot),
  };
  private sweeping = false;

  constructor(
    private readonly manager: ConnectionManager,
    private readonly locks: LockRuntime,
  ) {
    this.processId = locks.processId;
    // Under Redlock the locks are on other servers.
    this.server = locks.store instanceof ServerStore ? locks.store : new ServerStore(manager);
    this.sweeper = new Sweeper(manager, 'runs');
  }

  get wakeUps() {
    return this.server.wakeUps;
  }

  attach(listener: StoreListener): void {
    this.server.attach(this.processId, listener);
  }

  async open(): Promise<void> {
    if (this.server !== this.locks.store) await this.server.open();
  }

  send(operation: OnceOperation): void {
    if (!this.sweeping) this.sweeper.start();
    this.sweeping = true;
    operation.reader = this;
    const { terms, extra } = operation;
    if (terms.action === OnceAction.finish && terms.keep > 0) this.manager.records.wrote(extra);
    const script = extra.length > LARGE_OUTCOME ? this.singly : this;
    this.server.submit(script, operation, terms.action === OnceAction.begin);
  }

  reroute(operation: OnceOperation): void {
    this.send(operation);
  }

  errorIn(result: unknown): Error | undefined {
    if (result === FULL)
      return new RedisUnavailableError('not-run', UNAVAILABLE_STATES.get('OOM')!);
    if (!Array.isArray(result)) return undefined;
    const [kind, text] = result as [number, string];
    if (kind === REFUSED) return this.manager.records.refusal('once-records', text);
    return kind === FAILED ? new RedisRefusedError(text) : undefined;
  }

  stamp(connection: Connection, slot: number): string {
    return this.manager.records.stamp(connection) + this.server.stamp(connection, slot);
  }

  /** Writes a batch's KEYS and ARGV, as `lua/once.lua` describes them. */
  encode(operations: readonly OnceOperation[], keys: Argument[], args: Argument[], slot: number) {
    const space = this.manager.keys;
    const start = space.keyIn(slot, 'run:');
    const handOvers: string[] = [];
    keys.push(space.keyIn(slot, 'generation'));
    for (const { terms, key, token, extra } of operations) {
      keys.push(start + key);
      if (terms.action === OnceAction.begin && extra) handOvers.push(`${start}${key}#${extra}`);
      if (terms.action === OnceAction.finish && terms.keep < HAND_OVER_MS)
        handOvers.push(`${start}${key}#${token}`);
    }
    args.push(...encodeOperations(operations, keys.length, this.server.channel));
    keys.push(this.sweeper.indexIn(slot), ...handOvers);
    if (space.clustered) keys.push(space.absentKeyIn(slot));
  }

  async *unfinished(): AsyncIterable<string[]> {
    const { keys, main } = this.manager;
    for (const slot of keys.slots) {
      const { length } = keys.keyIn(slot, 'run:');
      let cursor = '0';
      do {
        const index = this.sweeper.indexIn(slot);
        const [next, page] = await main.ask(slot, (c) => c.zscan(index, cursor, 'COUNT', PAGE));
        cursor = next;
        yield page.filter((_, at) => at % 2 === 0).map((key) => key.slice(length));
      } while (cursor !== '0');
    }
  }
}
