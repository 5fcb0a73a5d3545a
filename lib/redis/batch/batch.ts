import type { ConnectionGroup } from '../connection/connection-group.js';
import type { Connection } from '../connection/connection.js';
import { errorCode, isKeyRefusal, isScriptRefusal } from '../connection/replies.js';
import type { RequestQueue } from '../connection/request-queue.js';
import { Request } from '../connection/request.js';
import { BYTES_PER_MS } from '../connection/send-window.js';
import { MIN_STEP_MS } from '../connection/server-clock.js';
import { sendEncoded } from '../internals.js';
import { forImporter, importerKeys } from '../migration/importing.js';
import type { Replication } from '../replication/replication.js';
import { now } from '../timers.js';
import type { RedisKey } from '../user-keys.js';
import type { Argument, BatchScript, Operation } from './batch-script.js';
import { encodeCommand } from './resp.js';

/** That of the first argument, which `lua/batch.lua` describes. */
const HEADER_SIZE = 44;

const widthOf = (operations: readonly Operation[]) =>
  operations.reduce((sum, { width = 1 }) => sum + width, 0);

/** Operations of one script and slot, sent as one script call that runs at most once. */
export class Batch<Op extends Operation> extends Request {
  readonly windowed: boolean;
  followsKeys: boolean;
  private readonly operations: Op[] = [];
  /** The keys of the app's that the operations name, once somebody has asked. */
  private named: Set<string> | undefined;
  /** The script call's own, or empty while the operations are not encoded. */
  private readonly keys: Argument[] = [];
  private readonly args: Argument[] = [];
  private id = 0;
  /** The number of the key under which Redis keeps the reply. */
  private receipt: number | undefined;
  /** Read by the batch after it. */
  protected receiptKey = '';
  /** The moment after which no copy may start. */
  private notAfter = 0;
  /** The same on Redis's clock. */
  private serverDeadline = 0;
  private firstSentAt = 0;
  private sendSource = false;
  /** How often Redis has sent it back unrun. */
  private returns = 0;
  /** After a reply: the operations that still wait for replicas, with their places in it. */
  private unconfirmed: Map<Op, number> | undefined;
  /** What `narrow` has cut the batch down to, each list shorter than the one before. */
  private narrowed: (readonly Op[])[] | undefined;

  constructor(
    group: ConnectionGroup,
    queue: RequestQueue,
    readonly script: BatchScript<Op>,
  ) {
    super(group, queue, true);
    this.windowed = script.cost !== undefined;
    this.followsKeys = !script.staysPut;
  }

  get size(): number {
    return this.operations.length;
  }

  get hasReceipt(): boolean {
    return !this.onlyReads;
  }

  private get namedKeys(): RedisKey[] {
    return this.operations.flatMap((operation) => operation.keys ?? []);
  }

  private get slot(): number {
    return this.queue.target as number;
  }

  private get gate(): string | undefined {
    return this.script.reroute && this.group.deployment.keys.gateOf(this.slot);
  }

  /** Gives the new size. */
  add(operation: Op): number {
    const { replicas = 0 } = operation;
    if (this.replicas !== 'auto' && (replicas === 'auto' || replicas > this.replicas)) {
      this.replicas = replicas;
    }
    if (this.named) for (const key of operation.keys ?? []) this.named.add(String(key));
    return this.operations.push(operation);
  }

  touches(keys: readonly RedisKey[]): boolean {
    this.named ??= new Set(this.namedKeys.map(String));
    return keys.some((key) => this.named!.has(String(key)));
  }

  keysFor(connection: Connection): readonly RedisKey[] {
    if (this.keys.length === 0) this.encode(this.operations);
    const index = this.group.deployment.records.indexFor(connection, this.slot, now());
    return [...(this.keys as RedisKey[]), ...this.frameKeys(this.previousBatch(), index)];
  }

  protected prepare(connection: Connection): boolean {
    // Behind one that keeps failing, each copy would come back again.
    if (this.returns > 1 && this.previousBatch()) return false;
    if (this.script.onlyReads && !this.sentAt) {
      this.onlyReads = !this.holdsUpWrite();
      this.queue.mixed = true;
    }
    if (this.queue.mixed && this.preceding && this.followsOtherKind(this.namedKeys)) return false;
    // When a batch that only reads stops early, those behind it have read for nothing.
    const share = this.onlyReads ? 0.5 : 1;
    if (this.windowed && !this.mayHaveRun) this.fit(connection.window.batchMs * share);
    return true;
  }

  protected write(connection: Connection): void {
    const { script, keys, args, sentAt, gate } = this;
    if (keys.length === 0) this.encode(this.operations);
    if (!this.mayHaveRun) {
      // Once a copy may have run, the deadline stays: the receipt is kept only for that long.
      this.notAfter = this.startBy;
      this.firstSentAt = sentAt;
    }
    const previous = this.previousBatch();
    const index = this.group.deployment.records.indexFor(connection, this.slot, sentAt);
    // If Redis's clock has stepped forward, the receipt has gone early, and the deadline must too.
    const deadline = connection.serverTime(this.notAfter);
    this.serverDeadline = this.mayHaveRun ? Math.min(deadline, this.serverDeadline) : deadline;
    const serverNow = connection.serverTime(sentAt);
    const waitsUntil = this.windowed ? serverNow + connection.window.maxWaitMs : Infinity;
    const header = (args[0] = Buffer.allocUnsafe(HEADER_SIZE));
    header.writeDoubleLE(this.onlyReads ? 0 : this.id, 0);
    header.writeDoubleLE(previous?.id ?? 0, 8);
    header.writeDoubleLE(serverNow - MIN_STEP_MS, 16);
    header.writeDoubleLE(Math.min(waitsUntil, this.serverDeadline), 24);
    header.writeDoubleLE(this.serverDeadline, 32);
    header[40] = index ? 1 : 0;
    header[41] = gate ? 1 : 0;
    header.writeUInt16LE(Math.round(connection.serverTime(0) / MIN_STEP_MS) & 0xffff, 42);
    if (this.importing && this.queue.move!.introduces(script.lua)) this.sendSource = true;
    const { source, sha } = this.importing ? forImporter(script.lua) : script.lua;
    const command = this.sendSource ? 'eval' : 'evalsha';
    const head: Argument[] = [command, this.sendSource ? source : sha];
    if (this.importing) head.push(...importerKeys(this.group.deployment.keys, this.slot));
    const frameKeys = this.frameKeys(previous, index);
    const words = head.concat(keys.length + frameKeys.length, keys, frameKeys, args);
    if (script.stamp) words.push(script.stamp(connection, this.slot));
    const send = () => {
      this.announce(connection);
      void sendEncoded(connection.client, command, encodeCommand(words), script.binary).then(
        (reply) => this.answered(connection, reply as unknown[]),
        (error: Error) => this.interrupted(error),
      );
    };
    if (script.cost) script.cost.sample(connection, this.size, sentAt, send);
    else send();
  }

  protected reject(error: Error): void {
    if (!this.mayHaveRun) this.freeReceipt();
    for (const operation of this.unconfirmed?.keys() ?? this.operations) operation.fail(error);
  }

  /** Operations that ask for other replicas, or for none, stay in the batch. */
  protected override refuse(replication: Replication): void {
    const errors = this.operations.map(({ replicas = 0 }) => replication.refusal(replicas));
    if (!errors.some(Boolean)) return;
    const operations = this.operations.splice(0);
    this.replicas = this.keys.length = 0;
    this.named = undefined;
    for (const [i, operation] of operations.entries()) if (!errors[i]) this.add(operation);
    this.group.deployment.pending -= operations.length - this.size;
    if (this.size === 0) this.complete(true);
    for (const [i, error] of errors.entries()) if (error) operations[i]!.fail(error);
  }

  protected override interrupted(error: Error): void {
    if (this.state === 'replicating') this.narrow([...this.unconfirmed!.keys()]);
    if (this.state !== 'sent') return super.interrupted(error);
    if (errorCode(error.message) === 'RETIRED') {
      const operations = [...(this.unconfirmed?.keys() ?? this.operations)];
      this.complete(!this.mayHaveRun);
      return this.group.detour.reroute(this.script, operations, this.startedAt);
    }
    // The script has found that it cannot do without the other node.
    if (this.importing && errorCode(error.message) === 'TRYAGAIN') this.followsKeys = false;
    if (!this.sendSource && error.message.startsWith('NOSCRIPT')) this.sendSource = true;
    // Halving finds the operation that is at fault, and lets the others through.
    else if (this.size > 1 && !this.mayHaveRun && this.blamesOne(error)) this.split(this.size >> 1);
    else return super.interrupted(error);
    this.enter('queued');
  }

  protected override isRefusal(error: Error): boolean {
    return isScriptRefusal(error) || this.blamesOne(error);
  }

  private blamesOne(error: Error): boolean {
    return isKeyRefusal(error) || (this.script.blamesOne?.(error) ?? false);
  }

  /** The nearest batch ahead that is unanswered. Redis runs this one only if that one has run. */
  private previousBatch(): Batch<Operation> | undefined {
    let ahead = this.preceding;
    while (ahead && !ahead.hasReceipt) ahead = ahead.preceding;
    return ahead?.state === 'sent' ? (ahead as Batch<Operation>) : undefined;
  }

  /** The keys that follow the script's own, in the order in which `lua/batch.lua` expects them. */
  private frameKeys(previous: Batch<Operation> | undefined, index: string | undefined): string[] {
    return [previous?.receiptKey, index, this.gate].filter((key) => key !== undefined);
  }

  /** With no receipt, a write on its keys right behind it would have to wait for its reply. */
  private holdsUpWrite(): boolean {
    const next = this.following;
    return next instanceof Batch && !next.script.onlyReads && next.touches(this.namedKeys);
  }

  /** Whether a read of its keys that was to come first has to be sent again. */
  private overtookRead(): boolean {
    let keys: RedisKey[] | undefined;
    for (let ahead = this.preceding; ahead; ahead = ahead.preceding) {
      if (ahead.state !== 'replicating' && ahead.touches((keys ??= this.namedKeys))) return true;
    }
    return false;
  }

  /** Keeps as many operations as are expected to take `budgetMs`, and at least one. */
  private fit(budgetMs: number): void {
    const { perCallMs, overstated } = this.script.cost!;
    let [count, ms, bytes] = [0, 0, 0];
    for (const { bytes: own = 0 } of this.operations) {
      const ownMs = perCallMs + own / BYTES_PER_MS;
      // A batch that is too long after all stops by itself.
      const expectedMs = overstated ? (bytes + own) / BYTES_PER_MS : ms + ownMs;
      if (count > 0 && expectedMs > budgetMs) break;
      count++;
      ms += ownMs;
      bytes += own;
    }
    this.load = { ms, bytes };
    if (count < this.size) this.split(count);
  }

  /** Moves all but the first `count` operations, which have not run, to a batch right behind. */
  private split(count: number): void {
    const rest = new Batch(this.group, this.queue, this.script);
    for (const operation of this.operations.splice(count)) rest.add(operation);
    this.named = undefined;
    this.keys.length = 0;
    rest.start(this);
    this.group.adopt(rest);
    this.queue.insert(rest, this);
  }

  private encode(operations: readonly Op[]): void {
    const { receipts } = this.group.deployment;
    const { keys, args, slot } = this;
    this.id ||= receipts.nextId();
    this.receipt ??= receipts.take();
    keys.length = args.length = 0;
    keys.push((this.receiptKey = receipts.keyOf(this.receipt, slot)));
    args.push(0);
    this.script.encode(operations, keys, args, slot, this.narrowed === undefined);
  }

  private answered(connection: Connection, reply: unknown[]): void {
    const startedAt = reply.pop() as number;
    connection.served(startedAt, this.sentAt);
    if (this.ended) return;
    if (reply.length === 0) return this.returned(startedAt > this.serverDeadline);
    if (this.onlyReads && this.overtookRead()) return this.returned(false);
    this.group.deployment.outages.unstuck(this.slot);
    // This may answer a copy sent when the connection broke during WAIT.
    const owed = this.unconfirmed;
    this.unconfirmed = undefined;
    if (this.script.cost) {
      const micros = reply.pop() as number;
      if (micros >= 0) this.script.cost.reported(micros / 1000, reply.length);
      if (!owed && reply.length < this.size) this.split(reply.length);
    }
    const { replication } = connection;
    const ran = this.narrowed?.find((list) => widthOf(list) === reply.length) ?? this.operations;
    let at = 0;
    for (const operation of ran) {
      if (!owed || owed.has(operation)) {
        const { replicas } = operation;
        if (replicas && replication.mustWait(replicas) && operation.needsReplicas!(reply, at)) {
          (this.unconfirmed ??= new Map()).set(operation, at);
        } else {
          if (operation.failsIfUnreplicated) replication.failIfLost(operation);
          operation.settle(reply, at, this.firstSentAt);
        }
      }
      at += operation.width ?? 1;
    }
    if (this.unconfirmed) this.confirm(connection, reply, this.unconfirmed);
    else this.complete(!this.mayHaveRun);
  }

  /** It did not run: it was too late or too early by Redis's clock, or came before its turn. */
  private returned(tooLate: boolean): void {
    if (tooLate && this.mayHaveRun) return this.unavailable('its reply was lost');
    this.returns++;
    this.enter('queued');
  }

  private complete(onlyCopy: boolean): void {
    if (this.finish() && onlyCopy) this.freeReceipt();
    // V8 may have put these lists in its old heap, from where they would keep every caller alive.
    this.operations.length = this.keys.length = this.args.length = 0;
  }

  private freeReceipt(): void {
    if (this.receipt !== undefined) this.group.deployment.receipts.giveBack(this.receipt);
  }

  /** Operations that ask for the same number of replicas wait together. */
  private confirm(connection: Connection, reply: unknown[], waiting: Map<Op, number>): void {
    const onlyCopy = !this.mayHaveRun;
    for (const replicas of new Set(Array.from(waiting.keys(), (each) => each.replicas!))) {
      this.awaitReplicas(connection, replicas, () => {
        for (const [operation, at] of waiting) {
          if (operation.replicas !== replicas) continue;
          waiting.delete(operation);
          operation.settle(reply, at, this.firstSentAt);
        }
        if (waiting.size === 0) this.complete(onlyCopy);
      });
    }
  }

  /**
   * A promoted replica may lack the receipt, and would then run again what has been answered. So
   * the next copy has only what is still owed. A stored reply's length tells which copy made it.
   */
  private narrow(owed: readonly Op[]): void {
    if (owed.length !== this.narrowed?.at(-1)?.length) (this.narrowed ??= []).push(owed);
    // Nor may it stop early, as the user's code can have to on a node that imports its slot.
    if (this.script.cost) this.followsKeys = false;
    this.encode(owed);
  }
}
