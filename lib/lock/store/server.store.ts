import { Logger } from '@nestjs/common';
import type { Replicas } from '../../common/checks.js';
import { lua } from '../../redis/batch/batch-script.js';
import type { Argument, BatchScript, Operation } from '../../redis/batch/batch-script.js';
import type { ConnectionManager } from '../../redis/connection-manager.js';
import type { ConnectionGroup } from '../../redis/connection/connection-group.js';
import type { Connection } from '../../redis/connection/connection.js';
import { evictionRefusal, evictsAnyKey } from '../../redis/eviction.js';
import { Sweeper } from '../../redis/sweeper.js';
import { now } from '../../redis/timers.js';
import { repeatUntilClosed } from '../../redis/background.js';
import { LOCK_LUA } from '../lua.generated.js';
import { ServerDirectory } from './directory.js';
import { Generations, isSameServer } from './generations.js';
import { InstanceName } from './instance-name.js';
import { encodeRuns, LockAction, LockOperation, NEW_TICKET } from './lock.operation.js';
import type { Generation, Sender } from './lock.operation.js';
import { StoreListeners } from './lock.store.js';
import type { LockStore, StoreListener } from './lock.store.js';
import { WakeUps } from './wake-ups.js';

/** How often a process that uses locks makes sure that its server still has its data. */
const CHECK_MS = 250;
/** Every so many checks, an idle process checks too, and the server's settings are read again. */
const SLOW_CHECKS = 20;
/** With no messages, this many holders ask every second whether they were released by force. */
const MAX_POLLED_LEASES = 1000;
/** Up to this many operations, declaring every lock's sorted sets costs nothing that counts. */
const SMALL_BATCH = 8;

/** Locks in one Redis deployment: a server, a Sentinel group or a Cluster. */
export class ServerStore implements LockStore, BatchScript<LockOperation>, Sender {
  readonly lua = lua(LOCK_LUA);
  wakeUps?: WakeUps;
  readonly directory: ServerDirectory;
  fence = 0;
  /** Its own, because waiting for replicas blocks a connection. */
  private readonly group: ConnectionGroup;
  private readonly generations: Generations;
  private readonly sweeper: Sweeper;
  /** Followed by a process's id, this is its wake-up channel. */
  readonly channel: string;
  /** Keys that have lately had a queue. */
  private readonly contended = new Set<string>();
  private readonly listeners = new StoreListeners();
  /** Something was sent since the last check. */
  private used = false;
  private subscribing = false;
  private checks = 0;
  private name: InstanceName | undefined;

  constructor(
    private readonly manager: ConnectionManager,
    private readonly instance?: string,
  ) {
    this.group = manager.openGroup();
    this.channel = `${manager.keys.prefix}wake:`;
    this.sweeper = new Sweeper(manager, 'locks');
    this.directory = new ServerDirectory(manager, (slot) => this.sweeper.indexIn(slot));
    const changed = () => {
      this.name?.lapse();
      this.listeners.recheck();
    };
    this.generations = new Generations(this.group, (slot) => this.readGeneration(slot), changed);
    manager.preload(this.lua, this.group);
  }

  send(operation: LockOperation): void {
    operation.sender = this;
    const { name } = this;
    if (name && operation.ms > name.coveredMs && operation.token) name.write(operation.ms);
    this.submit(this, operation, operation.isNew);
  }

  /** Also for another script that keeps leases here. Only what `isNew` is held to `maxPending`. */
  submit<Op extends Operation & { key: string }>(
    script: BatchScript<Op>,
    operation: Op,
    isNew: boolean,
  ): void {
    if (!this.subscribing) this.subscribe();
    this.used = true;
    const slot = this.manager.keys.slotFor(operation.key);
    if (isNew) this.group.submit(script, slot, operation);
    else this.group.submitAlways(script, slot, operation);
  }

  reroute(operation: LockOperation): void {
    this.submit(this, operation, false);
  }

  resend(operation: LockOperation): void {
    this.contended.add(operation.key);
    this.send(operation);
  }

  grantsAlone(key: string, replicas: Replicas): boolean {
    const { keys, topology } = this.manager;
    const connection = this.group.connections.get(topology.addressOf(keys.slotFor(key))!);
    return !!connection?.ready && !connection.replication.mustWait(replicas);
  }

  evictionError(): Error {
    const connection = [...this.group.connections.values()].find(evictsAnyKey);
    return evictionRefusal('Locks', connection?.server.evictionPolicy);
  }

  /** What `lua/parts/generation.lua` is to know of the connection on which a batch leaves. */
  stamp(connection: Connection, slot: number): string {
    const evicts = evictsAnyKey(connection) ? '!' : '';
    const last = this.generations.seen.get(slot);
    if (!last) return `0${evicts}`;
    const reconnected = last.connection !== connection || last.epoch !== connection.epoch;
    const changed = reconnected || connection.serverTime(0) > last.maxOffset;
    if (changed && !isSameServer(last, connection)) return `${last.generation}?${evicts}`;
    return last.generation + (now() < last.movedUntil ? '+' : '') + evicts;
  }

  /** Writes a batch's KEYS and ARGV, as `lua/lock.lua` describes them. */
  encode(operations: readonly LockOperation[], keys: Argument[], args: Argument[], slot: number) {
    const space = this.manager.keys;
    const start = space.keyIn(slot, 'lock:');
    const indexes = new Map<string, number>();
    const shared = new Map<string, number>();
    const withSets = new Set<string>();
    const small = operations.length <= SMALL_BATCH;
    keys.push(
      space.keyIn(slot, 'fence'),
      space.keyIn(slot, 'generation'),
      space.keyIn(slot, 'clock'),
    );
    for (const operation of operations) {
      const { key } = operation;
      const index = indexes.get(key);
      if (index) shared.set(key, index);
      else indexes.set(key, keys.push(start + key));
      if (small || index || this.needsSets(operation)) withSets.add(key);
    }
    args.push(keys.length, this.channel, encodeRuns(operations, shared));
    keys.push(this.sweeper.indexIn(slot));
    for (const key of withSets) {
      keys.push(`${start}${key}#holders`, `${start}${key}#fences`, `${start}${key}#queue`);
    }
    if (space.clustered) keys.push(space.absentKeyIn(slot));
  }

  attach(processId: string, listener: StoreListener): void {
    if (this.listeners.all.push(listener) > 1) return;
    if (this.instance) this.name = new InstanceName(this.manager, processId, this.instance);
    this.wakeUps = new WakeUps(this.manager, this.channel + processId, this.listeners);
    this.group.onReady(() => {
      this.name?.lapse();
      this.listeners.recheck();
      void this.generations.checkAll();
    });
  }

  async open(): Promise<void> {
    const connections = await this.manager.connect(this.group);
    repeatUntilClosed(this.manager, CHECK_MS, () => this.check());
    this.sweeper.start();
    if (connections.length > 0) await this.generations.checkAll();
    const logger = new Logger('Interlock');
    if (connections.some(evictsAnyKey)) return logger.warn(this.evictionError().message);
    const { evictionPolicy = 'noeviction' } = connections[0]?.server ?? {};
    if (evictionPolicy === 'noeviction') return;
    const what = evictionPolicy.startsWith('allkeys')
      ? 'held locks and counts'
      : 'the counts of limits';
    logger.warn(
      `Redis's maxmemory-policy is ${evictionPolicy}, so it can evict ${what} when it is full.`,
    );
  }

  /**
   * Four keys for each lock would slow a large batch of uncontended ones, which needs no sorted set.
   * Where that guess is wrong, the script asks for the operation again.
   */
  private needsSets({ action, key, token, extra }: LockOperation): boolean {
    const asks = action === LockAction.acquire || action === LockAction.contend;
    const queued = asks && (extra as number) > NEW_TICKET;
    if (queued || action === LockAction.stepBack) this.contended.add(key);
    // A renewal may put a shared lock's holder back beside others, and cannot ask to be sent again.
    const renewsWriter = action === LockAction.renew && token[0] === 'w';
    if (!asks && !renewsWriter && action !== LockAction.release) return true;
    return this.contended.size > 0 && this.contended.has(key);
  }

  private subscribe(): void {
    this.subscribing = true;
    this.wakeUps?.listen(this.group);
  }

  private check(): void {
    const slow = ++this.checks % SLOW_CHECKS === 0;
    const holding = this.listeners.holding();
    if (slow) void this.generations.checkAll();
    else if (holding || this.used) this.generations.checkSome();
    if (holding || this.used) this.subscribe();
    this.used = false;
    if (holding && this.wakeUps?.deaf && this.checks % 4 === 0)
      this.listeners.recheck(MAX_POLLED_LEASES);
    if (!slow) return;
    this.contended.clear();
    this.name?.lapse();
    for (const connection of this.group.connections.values()) {
      if (connection.ready) void connection.refreshServer();
    }
  }

  private readGeneration(slot: number): Promise<Generation> {
    return new Promise((resolve, reject) => {
      const read = new LockOperation(
        LockAction.readGeneration,
        '',
        '',
        0,
        this.fence,
        0,
        (result) => resolve(result as Generation),
        reject,
      );
      this.group.submitAlways(this, slot, read);
    });
  }
}
