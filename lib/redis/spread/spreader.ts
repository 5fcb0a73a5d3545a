import { Logger } from '@nestjs/common';
import { RedisRefusedError } from '../../common/errors.js';
import { repeatUntilClosed } from '../background.js';
import type { ConnectionManager } from '../connection-manager.js';
import { BASE_SLOTS } from '../key-space.js';
import type { Format } from '../key-space.js';
import { readValues } from '../scan.js';
import { Carrier } from './carrier.js';
import { hasConnected } from './first-release.js';
import { Mover } from './mover.js';

/** Well within the pause in which a holder has to renew a lock that has moved. */
const ROUND_MS = 500;
/** Every so many rounds the slot map is read again, since no redirect may tell of a new primary. */
const MAP_ROUNDS = 60;
const MAX_SKEW = 1.25;

export const SPREAD_HINT =
  'Once no process of 0.1.0 is left, and none will be started again, run ' +
  '`npx nestjs-interlock spread --redis <a node of this Cluster>`. A Cluster in `rateLimit.redis` ' +
  'needs a run of its own.';

/** What a slot of format 1 says about the format. */
interface Marks {
  readonly slot: number;
  /** Its stage in `lua/spread.lua`. */
  readonly spread?: string;
  /** Set for good once release 0.1.0 has been seen. */
  readonly pinned?: string;
  readonly fence?: string;
  readonly generation?: string;
}

const MARKS = ['spread', 'pinned', 'fence', 'generation'];

/**
 * Follows a Cluster's format, and takes it to format 2 when its primaries cannot share 16 slots evenly.
 * Processes need not agree on the moment: a retired slot sends batches back, and a call retires the
 * slot that it takes its keys from.
 */
export class Spreader {
  /** Off in the command line, where a look at a Cluster must not change its format. */
  static beginsByItself = true;
  readonly carrier: Carrier;
  /** Release 0.1.0 has used this Cluster, so only the operator can tell when it is safe to spread. */
  pinned = false;
  private readonly mover: Mover;
  private readonly logger = new Logger('Interlock');
  private readonly said = new Set<string>();
  /** By retired slot, its last fence, which only 0.1.0 can still change. */
  private readonly fences = new Map<number, string | undefined>();
  private proceeding: Promise<number> | undefined;
  /** The format that the log has last told of. */
  private told: Format = 1;
  private busy = false;
  private rounds = 0;

  constructor(private readonly manager: ConnectionManager) {
    this.carrier = new Carrier(manager);
    this.mover = new Mover(manager, this.carrier);
  }

  /** Whether some primaries would have over a quarter more of format 1's slots than others. */
  get isDue(): boolean {
    const share = BASE_SLOTS.length / this.manager.topology.primaries().size;
    return Math.ceil(share) > MAX_SKEW * Math.floor(share);
  }

  /** Learns the format from the servers that are up, and follows it from then on. Never rejects. */
  async start(): Promise<void> {
    await this.attempt(() => this.survey(true));
    if (this.manager.keys.format === 2) this.told = 2;
    this.tellProgress();
    if (!this.manager.closed) repeatUntilClosed(this.manager, ROUND_MS, () => this.round());
  }

  /** Retires the slots of format 1. There is no way back. */
  async begin(): Promise<void> {
    const { keys, main } = this.manager;
    const [slot, absent] = [BASE_SLOTS[0]!, keys.absentKeyIn(BASE_SLOTS[0]!)];
    // The ACL rule of 0.1.0 lacks these. Such a user could begin, but not go on.
    await main.ask(slot, (client) => client.scan(0, 'COUNT', 1));
    await main.ask(slot, (client) => client.pttl(absent), [absent]);
    await Promise.all(BASE_SLOTS.map((each) => this.carrier.mark(each, 'moving')));
    keys.advance('spreading');
  }

  /** Asks Redis, since this process may not have heard yet. */
  async hasBegun(): Promise<boolean> {
    const { keys } = this.manager;
    if (keys.format === 1) await this.read(BASE_SLOTS);
    return keys.format !== 1;
  }

  /** Empties the retired slots that it can, and gives how many are left. */
  proceed(): Promise<number> {
    return (this.proceeding ??= this.emptyAll().finally(() => (this.proceeding = undefined)));
  }

  private async emptyAll(): Promise<number> {
    const { keys } = this.manager;
    const marks = await this.read(this.reachable());
    let left = BASE_SLOTS.length;
    for (const { slot, spread } of marks) {
      if (keys.format === 2) return 0;
      if (spread === 'moved' || (await this.mover.empty(slot))) left--;
    }
    if (left > 0) return left;
    await Promise.all(BASE_SLOTS.map((slot) => this.carrier.mark(slot, 'done')));
    keys.advance(2);
    this.tellProgress();
    return 0;
  }

  private round(): void {
    const { keys, topology } = this.manager;
    this.tellProgress();
    if (++this.rounds % MAP_ROUNDS === 0 && keys.format === 1) topology.refresh();
    // Every slot tells, so one at a time will do. A slow one must not hold up the next round.
    const slots = this.reachable();
    if (slots.length > 0) void this.attempt(() => this.follow(slots[this.rounds % slots.length]!));
    if (this.busy || keys.format === 2 || !keys.canSpread) return;
    this.busy = true;
    const work = () => (keys.format === 1 ? this.survey(false) : this.proceed());
    void this.attempt(work).then(() => (this.busy = false));
  }

  private async follow(slot: number): Promise<void> {
    const [{ spread, fence }] = (await this.read([slot])) as [Marks];
    if (this.manager.keys.format !== 2) return;
    // The server may have lost its data, and a process that boots has only the marks to go by.
    if (spread !== 'done') return this.carrier.mark(slot, 'done');
    if (fence && this.fences.has(slot) && this.fences.get(slot) !== fence) {
      const problem =
        'A process of release 0.1.0 is taking locks on a Cluster in format 2, where they do not ' +
        "exclude this release's. Stop it.";
      this.sayOnce('error', problem);
    }
    this.fences.set(slot, fence);
  }

  /** Looks for release 0.1.0 at boot and before spreading, and spreads if that is due and safe. */
  private async survey(booting: boolean): Promise<void> {
    const { keys } = this.manager;
    if (!booting && (this.pinned || !this.isDue)) return this.tellIfPinned();
    const slots = this.reachable();
    const marks = await this.read(slots);
    if (keys.format !== 1) return;
    if (!this.pinned && (await this.findsFirstRelease(marks))) {
      this.pinned = true;
      await Promise.all(slots.map((slot) => this.pin(slot)));
    }
    if (this.pinned || !this.isDue || slots.length < BASE_SLOTS.length) return this.tellIfPinned();
    if (Spreader.beginsByItself) await this.begin();
  }

  /** Later releases write a slot's generation before its first fence. */
  private async findsFirstRelease(marks: readonly Marks[]): Promise<boolean> {
    if (marks.some(({ fence, generation }) => fence && !generation)) return true;
    return hasConnected(
      this.manager,
      marks.map(({ slot }) => slot),
    );
  }

  private pin(slot: number): Promise<unknown> {
    const key = this.manager.keys.keyIn(slot, 'pinned');
    return this.manager.main.ask(slot, (client) => client.set(key, '0.1.0'), [key]);
  }

  /** Reads these slots' marks, and takes in what they say. */
  private async read(slots: readonly number[]): Promise<Marks[]> {
    const { keys } = this.manager;
    const readOne = async (slot: number) => {
      const wanted = MARKS.map((name) => ({ name, key: keys.keyIn(slot, name) }));
      const found = await readValues(this.manager, wanted);
      const entries = found.map(({ name, value }) => [name, value.toString()] as const);
      const marks: Marks = { ...Object.fromEntries(entries), slot };
      if (marks.spread) keys.advance(marks.spread === 'done' ? 2 : 'spreading');
      if (marks.pinned) this.pinned = true;
      return marks;
    };
    return Promise.all(slots.map(readOne));
  }

  private reachable(): number[] {
    const { main, topology } = this.manager;
    return BASE_SLOTS.filter((slot) => main.connections.get(topology.addressOf(slot)!)?.ready);
  }

  /** Whichever process does the work. */
  private tellProgress(): void {
    const { format } = this.manager.keys;
    if (format === this.told) return;
    if (this.told === 1) this.logger.log('Spreading the keys over 128 Cluster slots.');
    if (format === 2) this.logger.log('The keys are now spread over 128 Cluster slots (format 2).');
    this.told = format;
  }

  private tellIfPinned(): void {
    if (!this.pinned || !this.isDue) return;
    const problem =
      "The Cluster's primaries get uneven shares of the keys, which stay in 16 slots because " +
      'release 0.1.0 has used it.';
    this.sayOnce('warn', `${problem} ${SPREAD_HINT}`);
  }

  /** What fails is tried again in a later round. An outage is logged elsewhere. */
  private async attempt(work: () => Promise<unknown>): Promise<void> {
    await work().catch((error: unknown) => {
      if (error instanceof RedisRefusedError && this.isDue)
        this.sayOnce('warn', `The keys cannot be spread over the Cluster. ${error.detail}`);
    });
  }

  private sayOnce(level: 'warn' | 'error', text: string): void {
    if (!this.said.has(text)) this.logger[level](text);
    this.said.add(text);
  }
}
