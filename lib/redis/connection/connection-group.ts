import type { Redis, RedisOptions } from 'ioredis';
import { LinkedList } from '../../common/linked-list.js';
import type { BatchScript, Operation } from '../batch/batch-script.js';
import { Batcher } from '../batch/batcher.js';
import type { ConnectionManager } from '../connection-manager.js';
import { awaitsReply, socketOf } from '../internals.js';
import { Detour } from '../spread/detour.js';
import type { Call } from '../spread/detour.js';
import { clearTimeout, now, setTimeout, shared } from '../timers.js';
import type { RedisKey } from '../user-keys.js';
import { Connection } from './connection.js';
import { isReplyError } from './replies.js';
import { RequestQueue } from './request-queue.js';
import { OVERDUE_MS } from './request.js';
import type { Request } from './request.js';
import { SingleRequest } from './single-request.js';
import type { Use, UseOptions } from './single-request.js';

const RETRY_MS = 10;
const MAX_MARGIN_MS = 500;
const SHUT_DOWN = 'the application has shut down';

/** A connection to each primary, and the requests under way on them. It connects on first use. */
export class ConnectionGroup {
  readonly timeoutMs: number;
  /** The part of the timeout that is kept for a reply, and how long silence goes unquestioned. */
  readonly marginMs: number;
  readonly connections = new Map<string, Connection>();
  readonly detour = new Detour(this);
  private readonly batcher = new Batcher(this);
  private readonly requests = new LinkedList<Request>();
  private readonly queues = new Map<number, RequestQueue>();
  /** Queues that wait for a connection, and those that wait a moment before they try again. */
  private readonly parked = new Set<RequestQueue>();
  private readonly delayed = new Set<RequestQueue>();
  private readonly readyListeners: ((connection: Connection) => void)[] = [];
  private retryTimer: NodeJS.Timeout | undefined;
  private followsPrimaries = false;
  private closed = false;

  constructor(
    readonly deployment: ConnectionManager,
    /** Settings of ioredis in which its connections differ from the package's others. */
    readonly overrides: RedisOptions = {},
  ) {
    this.timeoutMs = deployment.timeoutMs;
    this.marginMs = Math.min(this.timeoutMs / 4, MAX_MARGIN_MS);
  }

  /** Adds an operation to this turn's batch. */
  submit<Op extends Operation>(script: BatchScript<Op>, slot: number, operation: Op): void {
    const overflow = this.deployment.overflow();
    if (overflow) operation.fail(overflow);
    else this.submitAlways(script, slot, operation);
  }

  /** Like `submit`, but not held to the cap: for what keeps or frees something already granted. */
  submitAlways<Op extends Operation>(script: BatchScript<Op>, slot: number, operation: Op): void {
    this.deployment.pending++;
    if (!this.detour.holds(script, slot, operation))
      this.batcher.add(script, this.queueOf(slot), operation);
  }

  /** Sends calls that the detour has held, oldest first, in what is left of their timeout. */
  sendHeld(slot: number, calls: readonly Call[]): void {
    const queue = this.queueOf(slot);
    queue.heldSince = calls[0]!.since;
    for (const { script, operation } of calls) this.batcher.add(script, queue, operation);
    this.dispatch([queue]);
    queue.heldSince = undefined;
  }

  /** Whether every batch for the slot has ended. */
  isIdle(slot: number): boolean {
    return !this.queues.get(slot)?.last;
  }

  /**
   * Uses the connection to a slot's owner, or to an address, within the deadline and with no
   * receipt. `use` is called again after a redirect; after a lost reply only if `repeatable`.
   */
  use<T>(target: number | string, use: Use<T>, options: UseOptions<T> = {}): Promise<T> {
    return new Promise((resolve, reject) => {
      const overflow = !options.uncapped && this.deployment.overflow();
      if (overflow) return reject(overflow);
      this.deployment.pending++;
      const queue = options.call ? this.queueOf(target as number) : new RequestQueue(target);
      const request = new SingleRequest(this, queue, use, options, resolve, reject);
      if (options.call) return void this.batcher.open(request);
      this.adopt(request);
      queue.add(request);
      shared(() => this.dispatch([queue]));
    });
  }

  /** `use`, for a command that is safe to repeat. */
  ask<T>(
    target: number | string,
    command: (client: Redis) => Promise<T>,
    keys?: readonly RedisKey[],
  ): Promise<T> {
    return this.use(target, ({ client }) => command(client), { repeatable: true, keys });
  }

  /** Calls `listener` whenever a connection becomes ready: a new server, or one that is back. */
  onReady(listener: (connection: Connection) => void): void {
    this.readyListeners.push(listener);
    for (const connection of this.connections.values()) if (connection.ready) listener(connection);
  }

  /** Opens a connection to each primary, now and whenever there is a new one. */
  connect(): void {
    this.followsPrimaries = true;
    for (const address of this.deployment.topology.primaries()) this.connectionTo(address);
  }

  /** Opens a connection to the owner of one slot, if it is known. */
  connectTo(slot: number): void {
    this.connectionTo(this.deployment.topology.addressOf(slot));
  }

  /** Starts the requests that are open at the end of these queues. */
  dispatch(queues: readonly RequestQueue[]): void {
    // Several batches for one socket leave in one write.
    const several = queues.length > 1 || queues[0]?.last?.preceding?.state === 'open';
    const corked = several ? Array.from(this.connections.values(), (c) => socketOf(c.client)) : [];
    for (const socket of corked) socket?.cork();
    for (const queue of queues) {
      for (let open = queue.last; open?.state === 'open'; open = open.preceding) open.start();
      this.advance(queue);
    }
    for (const socket of corked) socket?.uncork();
  }

  /** Sends a queue's requests in order, until one has to wait. */
  advance(queue: RequestQueue): void {
    if (queue.advancing || this.delayed.has(queue)) return;
    queue.advancing = true;
    let full: Connection | undefined;
    for (let request = queue.next; request; request = queue.next) {
      if (request.state === 'replicating') {
        queue.skip();
        continue;
      }
      if (request.state !== 'queued') break;
      const connection = this.route(request);
      if (request.ended) continue;
      if (connection && !connection.admits(request)) full = connection;
      if (!connection || full || !request.send(connection)) break;
    }
    queue.advancing = false;
    if (queue.waitsFor !== full) queue.waitsFor?.release(queue);
    (queue.waitsFor = full)?.hold(queue);
    if (!queue.next) this.parked.delete(queue);
  }

  /** Holds a queue for a moment, and meanwhile looks up who owns its slot. */
  delay(queue: RequestQueue): void {
    this.deployment.topology.refresh();
    this.delayed.add(queue);
    this.retryTimer ??= setTimeout(() => {
      this.retryTimer = undefined;
      this.wake(this.delayed);
    }, RETRY_MS).unref();
  }

  adopt(request: Request): void {
    request.node = this.requests.add(request);
  }

  forget(request: Request): void {
    request.node!.remove();
    request.queue.remove(request);
    this.deployment.pending -= request.size;
  }

  /** The connection became ready, or failed to. */
  connectionChanged(connection: Connection): void {
    if (connection.state !== 'connecting') this.wake(this.parked);
    connection.resume();
    if (connection.ready) for (const listener of this.readyListeners) listener(connection);
    else this.deployment.topology.refresh();
    this.deployment.changed();
  }

  topologyChanged(): void {
    const { topology } = this.deployment;
    const primaries = topology.primaries();
    for (const [address, connection] of this.connections) {
      // A live server that has given up its last slot still owes replies.
      const alive = connection.ready && now() - connection.heardAt < OVERDUE_MS;
      if (alive && awaitsReply(connection.client)) continue;
      if (primaries.has(address) || topology.isGuest?.(address)) continue;
      this.connections.delete(address);
      connection.close();
      connection.resume();
    }
    if (this.followsPrimaries) this.connect();
    this.wake(this.parked);
  }

  /** Fails what was addressed to a slot, when the keys' slots turn out not to be as assumed. */
  dropSlots(reason: string): void {
    const requests = this.requests.items().filter(({ queue }) => typeof queue.target === 'number');
    for (const request of requests.reverse()) request.unavailable(reason);
  }

  close(): void {
    this.closed = true;
    clearTimeout(this.retryTimer);
    this.delayed.clear();
    for (const request of this.requests.items()) request.unavailable(SHUT_DOWN);
    for (const connection of this.connections.values()) connection.close();
    this.connections.clear();
  }

  /** The ready connection for a request. Without one, the request waits or fails. */
  private route(request: Request): Connection | undefined {
    if (this.closed) {
      request.unavailable(SHUT_DOWN);
      return undefined;
    }
    const { topology, lost } = this.deployment;
    const { move } = request.queue;
    const target = (move && request.followsKeys && move.address) || request.queue.target;
    const connection = this.connectionTo(
      typeof target === 'string' ? target : topology.addressOf(target),
    );
    if (connection?.ready) return connection;
    topology.refresh();
    const down = connection ? connection.state === 'down' : lost;
    if (!down) return void this.parked.add(request.queue);
    const error = connection?.lastError ?? topology.lastError;
    // With Redis's answer, ioredis 5 keeps the command's arguments, which may be the password.
    const cause = error && isReplyError(error) ? new Error(error.message) : error;
    request.unavailable(`it cannot be reached (${cause?.message || 'no connection'})`, cause);
    return undefined;
  }

  private wake(waiting: Set<RequestQueue>): void {
    const queues = [...waiting];
    waiting.clear();
    for (const queue of queues) this.advance(queue);
  }

  private queueOf(slot: number): RequestQueue {
    let queue = this.queues.get(slot);
    if (!queue) this.queues.set(slot, (queue = new RequestQueue(slot)));
    return queue;
  }

  private connectionTo(address: string | undefined): Connection | undefined {
    if (address === undefined) return undefined;
    let connection = this.connections.get(address);
    if (connection || this.closed) return connection;
    const template = this.deployment.topology.templateFor(address);
    if (!template) return undefined;
    connection = new Connection(template, address, this);
    this.connections.set(address, connection);
    return connection;
  }
}
