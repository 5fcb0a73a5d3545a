import type { Replicas } from '../../common/checks.js';
import { RedisRefusedError, RedisUnavailableError } from '../../common/errors.js';
import type { ListNode } from '../../common/linked-list.js';
import { socketOf } from '../internals.js';
import { SlotMove } from '../migration/slot-move.js';
import { UNCONFIRMED } from '../replication/replication.js';
import type { Replication } from '../replication/replication.js';
import { clearTimeout, now, setImmediate, setTimeout } from '../timers.js';
import type { RedisKey } from '../user-keys.js';
import type { ConnectionGroup } from './connection-group.js';
import type { Connection } from './connection.js';
import {
  errorCode,
  isMigration,
  isProxyFailure,
  isRedirect,
  isReplyError,
  NOT_PRIMARY,
  UNAVAILABLE_STATES,
} from './replies.js';
import type { RequestQueue } from './request-queue.js';
import { LARGE_BYTES, NO_LOAD } from './send-window.js';
import type { Load, SendWindow } from './send-window.js';

/** A timer that fires later than this shows that the event loop was stalled. */
const STALL_MS = 25;
export const OVERDUE_MS = 1000;
const REDIRECTED = /^it answers (MOVED|ASK|TRYAGAIN)$/;
const OVERLOADED = 'it has more work than it can start in time';

/**
 * A request is `open` until the end of the turn that made it, and `queued` until a connection takes
 * it, or `preparing` while something that it needs is done first. It is then `sent`, and
 * `replicating` while its result waits for replicas. To be sent again it goes back to `queued`.
 */
type RequestState = 'open' | 'queued' | 'preparing' | 'sent' | 'replicating' | 'ended';

/** Something on its way to Redis: it ends with an answer or at its deadline, and is then inert. */
export abstract class Request {
  state: RequestState = 'open';
  /** Its places among its group's requests, and in its queue. */
  node: ListNode<Request> | undefined = undefined;
  place: ListNode<Request> | undefined = undefined;
  /** The most acknowledgements that any of its results may need. */
  replicas: Replicas = 0;
  /** How many operations it carries. */
  abstract readonly size: number;
  /** Whether Redis can tell the request after it that this one has run. */
  abstract readonly hasReceipt: boolean;
  /** It has no receipt because it changes nothing, and may simply run again. */
  onlyReads = false;
  /** Whether it takes room in a `SendWindow`. The package's own short operations do not. */
  abstract readonly windowed: boolean;
  /** Whether it can run on the node to which its slot is moving: see `SlotMove`. */
  abstract readonly followsKeys: boolean;
  /** The latest copy went to such a node. */
  protected importing = false;
  /** An earlier copy may have run. */
  protected mayHaveRun = false;
  protected load: Load = NO_LOAD;
  protected sentAt = 0;
  /** Where the latest copy went. */
  private connection: Connection | undefined;
  /** The latest copy's number among that connection's writes. */
  private sequence = 0;
  protected startedAt = 0;
  private giveUpAt = 0;
  /** What to tell the caller if the deadline passes. */
  private obstacle: string | undefined;
  private timer: NodeJS.Timeout | undefined;
  private timerDueAt = 0;
  /** The deadline is put off once for a stalled event loop. */
  private extended = false;

  constructor(
    protected readonly group: ConnectionGroup,
    readonly queue: RequestQueue,
    /** Whether a copy may be sent although an earlier one may have run. */
    private readonly repeatable: boolean,
  ) {}

  /** Whether it names one of these keys of the app's. */
  abstract touches(keys: readonly RedisKey[]): boolean;
  /** Every key that it would touch on `connection`, if it `followsKeys`. */
  abstract keysFor(connection: Connection): readonly RedisKey[];
  /** Gets ready to be written to `connection`. False if it has to wait for something else first. */
  protected abstract prepare(connection: Connection): boolean;
  protected abstract write(connection: Connection): void;
  protected abstract reject(error: Error): void;

  get ended(): boolean {
    return this.state === 'ended';
  }

  get preceding(): Request | undefined {
    return this.place!.previous.item;
  }

  get following(): Request | undefined {
    return this.place!.next.item;
  }

  /**
   * The last moment at which it may start in Redis. What is left of the timeout is for its run and
   * its reply: work that started at the very end would be done for a caller who has gone.
   */
  protected get startBy(): number {
    const { timeoutMs, marginMs } = this.group;
    const replyMs = this.windowed ? timeoutMs / 4 + this.load.ms : marginMs;
    return this.giveUpAt - Math.min(replyMs, timeoutMs * 0.75);
  }

  /** Starts the clock. The second part of a request that was split keeps that of the `first`. */
  start(first?: Request): void {
    const time = now();
    this.state = 'queued';
    this.startedAt = first?.startedAt ?? this.queue.heldSince ?? time;
    this.giveUpAt = first?.giveUpAt ?? this.startedAt + this.group.timeoutMs;
    this.extended = first?.extended ?? false;
    this.lookAgain(time, this.startBy);
  }

  /** Sends it, or fails it if it is too late for that. False if it has to wait. */
  send(connection: Connection): boolean {
    const time = now();
    if (this.windowed && !this.mayHaveRun && this.isHopeless(connection.window, time))
      return this.shed(OVERLOADED);
    const { replication } = connection;
    if (this.replicas && !this.mayHaveRun && replication.refuses) this.refuse(replication);
    if (this.ended) return true;
    if (!this.prepare(connection)) return false;
    if (time >= this.deadline && !this.excuseStall(time)) return this.shed(this.reason);
    const move = this.queue.move && this.followsKeys ? this.queue.move : undefined;
    if (move && !move.clears(this, connection)) return false;
    this.importing = move !== undefined;
    this.queue.skip();
    this.state = 'sent';
    this.connection = connection;
    this.sentAt = time;
    if (this.windowed) connection.window.add(this.load);
    const socket = socketOf(connection.client);
    socket?.cork();
    if (this.replicas) replication.beforeWrite(time);
    this.write(connection);
    if (this.replicas) this.sequence = replication.afterWrite(this.replicas);
    socket?.uncork();
    return true;
  }

  unavailable(reason: string, cause?: unknown): void {
    this.mayHaveRun ||= this.state === 'sent';
    this.fail(new RedisUnavailableError(this.mayHaveRun ? 'unknown' : 'not-run', reason, cause));
  }

  protected fail(error: Error): void {
    if (this.finish()) this.reject(error);
  }

  /**
   * Whether an unanswered request ahead names one of these keys, and only one of the two has a
   * receipt. That one may yet have to be sent again, and this one cannot ask Redis whether it ran.
   * A batch that only reads can ask, but is a kind of its own to those behind it.
   */
  protected followsOtherKind(keys: readonly RedisKey[]): boolean {
    for (let ahead = this.preceding; ahead; ahead = ahead.preceding) {
      const otherKind = this.onlyReads
        ? !ahead.hasReceipt && !ahead.onlyReads
        : ahead.onlyReads || ahead.hasReceipt !== this.hasReceipt;
      if (otherKind && ahead.state === 'sent' && ahead.touches(keys)) return true;
    }
    return false;
  }

  /** Fails, unsent, what asks for replicas that cannot be had. */
  protected refuse(replication: Replication): void {
    const error = replication.refusal(this.replicas);
    if (error) this.fail(error);
  }

  /** Call right before the request's command, since `ASKING` holds for the next one only. */
  protected announce({ client }: Connection): void {
    // If it is refused, the command is redirected.
    if (this.importing)
      client.asking().catch((error: Error) => this.queue.move?.refused(error.message));
  }

  /** Ends the request. False if it had ended before. */
  protected finish(): boolean {
    if (this.ended) return false;
    clearTimeout(this.timer);
    this.group.forget(this);
    this.enter('ended');
    return true;
  }

  /** Changes state, and lets the requests go on that this one held up. */
  protected enter(state: RequestState): void {
    const freed = this.state === 'sent' && this.windowed ? this.connection : undefined;
    this.state = state;
    freed?.window.remove(this.load);
    if (state === 'queued') this.queue.rewind();
    freed?.resume();
    this.group.advance(this.queue);
  }

  /** Calls `then` once `replicas` have all that the connection wrote. */
  protected awaitReplicas(connection: Connection, replicas: Replicas, then: () => void): void {
    this.mayHaveRun = true;
    this.obstacle = 'too few replicas acknowledged the write';
    if (this.state !== 'replicating') this.enter('replicating');
    connection.replication.wait({
      replicas,
      sequence: this.sequence,
      abandoned: () => this.state !== 'replicating',
      settle: then,
      interrupted: (error) =>
        this.repeatable ? this.interrupted(error) : this.unavailable(this.obstacle!, error),
    });
  }

  /** Decides what follows from an error in place of the reply. */
  protected interrupted(error: Error): void {
    if (this.state !== 'sent' && this.state !== 'replicating') return;
    if (!isReplyError(error)) {
      // Redis hangs up on a request that is over its size limit, and would each time.
      const again = this.repeatable && !(this.mayHaveRun && this.load.bytes > LARGE_BYTES);
      this.mayHaveRun = true;
      return again
        ? this.retry('the connection was lost')
        : this.unavailable('the connection was lost', error);
    }
    const code = errorCode(error.message);
    if (isRedirect(error)) {
      const connection = this.connection!;
      if (NOT_PRIMARY.has(code)) connection.reconnect(error);
      if (isMigration(code) && this.followsKeys) {
        this.queue.move ??= new SlotMove(this.group, this.queue);
      }
      const down = code === 'CLUSTERDOWN' || NOT_PRIMARY.has(code);
      if (down && connection.keepsRefusing()) this.notRun(`it answers ${code}`, error);
      else this.retry(`it answers ${code}`);
    } else if (UNAVAILABLE_STATES.has(code)) this.notRun(UNAVAILABLE_STATES.get(code)!, error);
    // A refusal speaks only for this copy.
    else if (this.isRefusal(error) && !this.mayHaveRun)
      this.fail(new RedisRefusedError(error.message));
    else this.unavailable(`it, or a proxy before it, answers "${error.message}"`, error);
  }

  /** Whether this error is Redis's own verdict, and not a proxy's word for having none. */
  protected isRefusal(error: Error): boolean {
    return !isProxyFailure(error);
  }

  /** Sends it again shortly, after looking up who owns its slot. */
  private retry(obstacle: string): void {
    this.obstacle = obstacle;
    this.group.delay(this.queue);
    this.enter('queued');
  }

  /** The latest copy is known not to have run. */
  private notRun(reason: string, cause?: Error): void {
    this.fail(new RedisUnavailableError(this.mayHaveRun ? 'unknown' : 'not-run', reason, cause));
  }

  /** A copy that may have run is still worth sending after `startBy`, to fetch its reply. */
  private get deadline(): number {
    return this.state === 'sent' || this.mayHaveRun ? this.giveUpAt : this.startBy;
  }

  private get reason(): string {
    if (this.obstacle) return this.obstacle;
    if (this.queue.waitsFor?.replication.troubled) return UNCONFIRMED;
    const refused = this.state === 'queued' && (this.connection || this.queue.waitsFor);
    return refused ? OVERLOADED : `no answer within ${this.group.timeoutMs} ms`;
  }

  private isHopeless({ overloaded, roundTripMs }: SendWindow, time: number): boolean {
    const waitedMs = time - this.startedAt;
    // Under lasting overload a long wait gains nothing: newer calls would fail in its place.
    if (overloaded && waitedMs > this.group.timeoutMs / 8) return true;
    // Sent now, it might get its answer too late, and nobody would know that it had not run.
    return waitedMs > this.group.timeoutMs / 4 && this.giveUpAt - time < 2 * roundTripMs;
  }

  private shed(reason: string): true {
    const { target } = this.queue;
    if (typeof target === 'number' && REDIRECTED.test(reason))
      this.group.deployment.outages.stuck(target, reason);
    if (this.windowed && !this.mayHaveRun) this.queue.waitsFor?.fellBehind();
    this.unavailable(reason);
    return true;
  }

  /** Time for which this process's own event loop was blocked is not held against Redis. */
  private excuseStall(time: number): boolean {
    const stalledMs = time - this.timerDueAt;
    if (stalledMs <= STALL_MS || this.extended) return false;
    this.extended = true;
    const allowedMs = Math.min(stalledMs + this.giveUpAt - this.startBy, this.group.timeoutMs);
    this.giveUpAt = Math.max(this.giveUpAt, time + allowedMs);
    return true;
  }

  private lookAgain(time: number, deadline: number): void {
    const delay = Math.ceil(Math.max(Math.min(deadline - time, this.group.marginMs), 1));
    this.timerDueAt = time + delay;
    this.timer = setTimeout(() => this.check(), delay);
  }

  private check(): void {
    const time = now();
    if (time >= this.startBy) this.excuseStall(time);
    // A reply may be waiting in the socket, which is read before immediates run.
    setImmediate(() => {
      if (this.ended) return;
      const connection = this.state === 'queued' ? undefined : this.connection;
      if (time >= this.deadline) {
        if (this.state !== 'preparing') connection?.abandonIfSilent(this.sentAt, this.repeatable);
        return void this.shed(this.reason);
      }
      if (this.repeatable) connection?.replaceIfDead(this.sentAt);
      // Its server may have been replaced.
      if (time - this.startedAt >= OVERDUE_MS && !this.queue.waitsFor) {
        this.group.deployment.topology.refresh();
      }
      this.lookAgain(now(), this.deadline);
    });
  }
}
