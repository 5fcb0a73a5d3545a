import type { Replicas } from '../../common/checks.js';
import { ConfigurationError, RedisUnavailableError } from '../../common/errors.js';
import type { Operation } from '../batch/batch-script.js';
import type { Connection } from '../connection/connection.js';
import { errorCode } from '../connection/replies.js';
import { now, setTimeout } from '../timers.js';
import type { Debt, ReplicaSet } from './replica-set.js';
import type { ReplicaSets } from './replica-sets.js';
import { UnreplicatedWrites } from './unreplicated-writes.js';

/** How old a survey may be when a write relies on it; and on a server that stands alone. */
const SURVEY_AGE_MS = 100;
const RARE_SURVEY_AGE_MS = 1000;
/** `WAIT` blocks its connection, so it is sent in short turns that let other requests through. */
const TURN_MS = 25;
/** Redis serves a connection's `WAIT`s one by one, so further writes share a later one. */
const MAX_TURNS = 3;

export const UNCONFIRMED = 'a replica is silent or gone, and may have been promoted';

/** A write that Redis has answered, and that waits for replicas. */
export interface ReplicaWait {
  readonly replicas: Replicas;
  /** From `afterWrite`. */
  readonly sequence: number;
  abandoned(): boolean;
  settle(): void;
  /** `WAIT` failed, as it does when the connection is lost. */
  interrupted(error: Error): void;
}

interface Pending {
  readonly write: ReplicaWait;
  /** With no arbiter, a write whose last replica leaves may have missed a promotion. */
  readonly least: number;
  acknowledgements: number;
  /** An offset of the primary that includes the write, once a `WAIT` has come back short. */
  debt: Debt | undefined;
}

/**
 * Waits for the replicas behind one connection. A `WAIT` follows a write at once, and mostly settles
 * it. But each later `WAIT` aims at a later offset, which a distant replica never reaches in one
 * turn. So from then on the write is judged by the offsets that surveys show.
 */
export class Replication {
  private readonly unreplicated = new UnreplicatedWrites();
  private pending: Pending[] = [];
  /** Unknown until the first survey on this socket. */
  private set: ReplicaSet | undefined;
  /** When the last survey was sent, and when one was last answered. */
  private surveyedAt = -Infinity;
  private answeredAt = -Infinity;
  private written = 0;
  /** The last write that a `WAIT` has followed, and the latest answer to one. */
  private awaited = 0;
  private answer = { sequence: 0, acknowledgements: 0 };
  private turns = 0;
  /** The oldest debt that is unpaid. It outlives writes that time out. */
  private debt: Debt | undefined;
  private holding = false;
  private following = false;

  constructor(
    private readonly connection: Connection,
    private readonly sets: ReplicaSets,
  ) {}

  connectionLost(): void {
    this.set = this.debt = undefined;
    this.surveyedAt = -Infinity;
    this.following = this.holding = false;
    this.turns = 0;
    this.unreplicated.connectionLost();
    this.interrupt(new Error('Connection is closed.'));
  }

  get troubled(): boolean {
    return this.set?.troubledSince !== undefined;
  }

  /** Whether a write has to stay unsent for now, so that it can still fail as `'not-run'`. */
  holds(replicas: Replicas): boolean {
    if (replicas !== 'auto' || !this.troubled) return false;
    if (this.hopeless) return false;
    this.holding = true;
    void this.follow();
    return true;
  }

  /** Whether `refusal` can give anything. */
  get refuses(): boolean {
    return !this.connection.server.wait || this.hopeless;
  }

  /** Why a write with these `replicas` fails at once, if it does. */
  refusal(replicas: Replicas): Error | undefined {
    if (replicas === 'auto')
      return this.hopeless ? new RedisUnavailableError('not-run', UNCONFIRMED) : undefined;
    if (replicas === 0 || this.connection.server.wait) return undefined;
    return new ConfigurationError(
      `"replicas" is ${replicas}, but Redis does not allow WAIT. Use 'auto', or allow the command.`,
    );
  }

  /** The trouble has outlasted a timeout, and was still there a moment ago. */
  private get hopeless(): boolean {
    const since = this.set?.troubledSince;
    if (since === undefined) return false;
    const time = now();
    return time - since > this.connection.group.timeoutMs && time - this.answeredAt < SURVEY_AGE_MS;
  }

  /** Call before a write, whose reply then finds the survey fresh: replies come in order. */
  beforeWrite(time: number): void {
    const { wait, info } = this.connection.server;
    const maxAge = this.set?.alone || !info ? RARE_SURVEY_AGE_MS : SURVEY_AGE_MS;
    if (!wait) this.sets.cannotWait(this.connection);
    else if (time - this.surveyedAt >= maxAge) void this.survey();
  }

  /** Call while the socket is still corked. Gives the write's number. */
  afterWrite(replicas: Replicas): number {
    this.written++;
    const wanted = replicas === 'auto' ? (this.set?.size ?? 0) : replicas;
    if (wanted > 0 && this.turns < MAX_TURNS) void this.takeTurn(wanted);
    return this.written;
  }

  mustWait(replicas: Replicas): boolean {
    if (replicas !== 'auto') return replicas > 0;
    const { set } = this;
    return set ? set.size > 0 || !set.certain : this.connection.server.wait;
  }

  wait(write: ReplicaWait): void {
    const least = this.set && !this.set.arbitrated && this.set.proven ? 1 : 0;
    const { sequence, acknowledgements } = this.answer;
    const known = sequence >= write.sequence ? acknowledgements : 0;
    this.pending.push({ write, least, acknowledgements: known, debt: undefined });
    if (this.turns === 0 || known > 0) this.proceed();
  }

  /** Fails an answered operation after all, if the connection is lost before replicas have it. */
  failIfLost(operation: Operation): void {
    const set = this.set ?? this.sets.of(this.connection);
    if (set.size > 0) this.unreplicated.add(operation);
  }

  private async survey(): Promise<void> {
    const { connection, written } = this;
    const { epoch } = connection;
    const sentAt = (this.surveyedAt = now());
    const survey = await this.sets.survey(connection).catch(() => undefined);
    if (connection.epoch !== epoch) return;
    // The next write asks again, as does one that waits for the answer.
    if (!survey) return void (this.surveyedAt = -Infinity);
    const set = (this.set ??= this.sets.of(connection));
    set.update(survey);
    if (!connection.server.info) return;
    connection.heardAt = this.answeredAt = now();
    if (this.debt && set.countAt(this.debt.offset, true) >= set.size) this.debt = undefined;
    const debt = { offset: survey.offset, since: now() };
    for (const one of this.pending) {
      if (one.write.sequence > written) continue;
      one.debt ??= debt;
      if (one.write.replicas === 'auto' && !this.isReplicated(one)) this.debt ??= one.debt;
    }
    if (this.debt && sentAt - this.debt.since > this.sets.patienceMs / 4) set.suspect(this.debt);
  }

  private async takeTurn(wanted: number): Promise<void> {
    const { connection } = this;
    const { epoch } = connection;
    const sequence = (this.awaited = this.written);
    const mark = this.unreplicated.mark();
    // Without surveys of offsets, one turn has to be long enough for a distant replica.
    const turnMs = connection.server.info ? TURN_MS : Math.ceil(connection.group.marginMs / 3);
    this.turns++;
    const reply = await connection.client
      .wait(wanted, turnMs)
      .then(Number, (error: Error) => (errorCode(error.message) === 'BUSY' ? 0 : error));
    if (connection.epoch !== epoch) return;
    this.turns--;
    if (typeof reply !== 'number') {
      // The write's own reply may be a few promises behind.
      await new Promise((resolve) => process.nextTick(resolve));
      return this.interrupt(reply);
    }
    connection.heardAt = now();
    this.answer = { sequence, acknowledgements: reply };
    if (reply >= Math.max(this.set?.size ?? 0, 1)) {
      this.unreplicated.covered(mark);
      this.debt = undefined;
    }
    for (const one of this.pending) {
      if (one.write.sequence > sequence) continue;
      one.acknowledgements = Math.max(one.acknowledgements, reply);
    }
    this.proceed();
  }

  /** Settles what can be, and sees to the rest. */
  private proceed(): void {
    this.settle();
    const last = this.pending.at(-1);
    if (!last) return;
    const wanted = this.awaited < last.write.sequence && this.turns < MAX_TURNS && this.wanted();
    if (wanted) void this.takeTurn(wanted);
    if (this.stuck) void this.follow();
  }

  /** A write waits for more than the answer to its first `WAIT`. */
  private get stuck(): boolean {
    const [first] = this.pending;
    return !!first && (first.write.sequence <= this.answer.sequence || this.turns === 0);
  }

  private settle(): void {
    for (const one of this.pending.splice(0)) {
      if (one.write.abandoned()) continue;
      const certain = one.write.replicas !== 'auto' || this.set?.certain;
      if (certain && this.isReplicated(one)) one.write.settle();
      else this.pending.push(one);
    }
  }

  private isReplicated({ write: { replicas }, least, acknowledgements, debt }: Pending): boolean {
    const { set } = this;
    const needed = replicas === 'auto' ? Math.max(set!.size, least) : replicas;
    if (acknowledgements >= needed) return true;
    return debt !== undefined && set!.countAt(debt.offset, replicas === 'auto') >= needed;
  }

  /** The fewest acknowledgements that would settle a write. */
  private wanted(): number {
    let fewest = Infinity;
    for (const { write, least, acknowledgements } of this.pending) {
      const { replicas } = write;
      const needed = replicas === 'auto' ? Math.max(this.set?.size ?? 0, least) : replicas;
      if (needed > acknowledgements) fewest = Math.min(fewest, needed);
    }
    return fewest === Infinity ? 0 : fewest;
  }

  /** Surveys the replicas and asks the arbiter, for as long as a write or a held request waits. */
  private async follow(): Promise<void> {
    if (this.following) return;
    this.following = true;
    const { connection } = this;
    const { epoch } = connection;
    for (let pause: Promise<unknown> | undefined; ;) {
      await this.set?.review(connection);
      if (connection.epoch !== epoch) return;
      this.proceed();
      if (this.holding) {
        // What is still held says so again.
        this.holding = false;
        connection.resume();
      }
      if (this.holding || this.stuck) await pause;
      if (connection.epoch !== epoch) return;
      if (!this.holding && !this.stuck) return void (this.following = false);
      pause = new Promise<void>((resolve) => setTimeout(resolve, TURN_MS).unref());
      // A `WAIT` that blocks also makes the replicas report their offsets.
      const wanted = this.turns === 0 && (this.wanted() || (this.debt && this.set!.size));
      await Promise.all([this.survey(), wanted && this.takeTurn(wanted)]);
      if (connection.epoch !== epoch) return;
    }
  }

  /** A `WAIT` on the next socket would not cover what this one wrote. */
  private interrupt(error: Error): void {
    for (const { write } of this.pending.splice(0))
      if (!write.abandoned()) write.interrupted(error);
  }
}
