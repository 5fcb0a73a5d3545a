import calculateSlot from 'cluster-key-slot';
import { invalidOption } from '../common/checks.js';
import { MODULE } from '../common/tokens.js';

export const SLOTS = 16_384;

/** Names that differ in their last digits differ in few bits of a CRC, so the bits are mixed. */
const hashOf = (name: string) => Math.imul(calculateSlot(name), 0x9e3779b1) >>> 0;

const evenlySpaced = (count: number) =>
  Array.from({ length: count }, (_, i) => ((i + 0.5) * SLOTS) / count);

/**
 * On Cluster the package's keys are dealt into a few slots, by the top bits of a name's hash. With a
 * slot for every key no two operations could share a batch. Format 1 has 16 slots. Format 2 splits
 * each of them into the 8 around it, for Clusters that cannot share 16 evenly.
 */
export const BASE_SLOTS: readonly number[] = evenlySpaced(16);
const SPREAD_SLOTS: readonly number[] = evenlySpaced(128);
/** In the direction that keys move, so that a walk through them misses none. */
export const ALL_SLOTS: readonly number[] = [...BASE_SLOTS, ...SPREAD_SLOTS];

const PARENTS = new Map(SPREAD_SLOTS.map((slot, i) => [slot, BASE_SLOTS[i >> 3]!]));

/** The slot of format 1 that a slot of format 2 was split from. */
export const parentOf = (slot: number): number | undefined => PARENTS.get(slot);

export const childrenOf = (parent: number): number[] =>
  SPREAD_SLOTS.filter((slot) => parentOf(slot) === parent);

export const spreadSlotFor = (name: string): number => SPREAD_SLOTS[hashOf(name) >>> 25]!;

/** While `spreading`, calls use the slots of format 2, and keys may still be in those of format 1. */
export type Format = 1 | 'spreading' | 2;

let tags: string[] | undefined;

/** The first base-36 number whose hash falls in `slot`. */
function tagOf(slot: number): string {
  if (!tags) {
    tags = Array.from({ length: SLOTS });
    for (let n = 0, found = 0; found < SLOTS; n++) {
      const tag = n.toString(36);
      const at = calculateSlot(tag);
      if (tags[at] !== undefined) continue;
      tags[at] = tag;
      found++;
    }
  }
  return tags[slot]!;
}

/**
 * Behind one endpoint there may be a `single` server, or `sharded` ones that refuse a script across
 * slots as a `cluster` does. Which it is, is `unknown` until the first connection has asked.
 */
type Layout = 'unknown' | 'single' | 'sharded' | 'cluster';

/** Names the package's keys, and tells which slot a key is in. On a single server every slot is 0. */
export class KeySpace {
  /** Starts the name of every key and channel of the package. */
  readonly prefix: string;
  layout: Layout = 'unknown';
  /** Whether the keys of one script must share a slot. It can turn true at the first connection. */
  clustered = false;
  /** As far as this process knows. It only advances: see `spread/`. */
  format: Format = 1;
  private gates: Map<number, string> | undefined;
  private readonly spreadListeners: (() => void)[] = [];
  /** Set while all keys count as being in one slot. */
  private onlySlot: number | undefined = 0;
  /** Whether `keyPrefix` has a hash tag. */
  readonly tagged: boolean;

  constructor(
    /** ioredis's `keyPrefix`, which the package applies by itself. */
    readonly keyPrefix: string,
    prefix: string,
    cluster: boolean,
    /** Called if the endpoint turns out to be sharded, which changes every slot given so far. */
    private readonly resharded = () => {},
  ) {
    this.prefix = `${keyPrefix}${prefix}:`;
    this.tagged = /^[^{]*\{[^}]+\}/.test(keyPrefix);
    if (cluster) this.useSlots('cluster');
  }

  /** The slots that may have the package's state about a name. */
  get slots(): readonly number[] {
    if (this.onlySlot !== undefined) return [this.onlySlot];
    if (this.format === 1) return BASE_SLOTS;
    return this.format === 2 ? SPREAD_SLOTS : ALL_SLOTS;
  }

  /**
   * Only a Cluster tells how many primaries it has, and lets each be scanned. Behind one endpoint,
   * a process merely follows the keys when another, which reaches the nodes, spreads them.
   */
  get canSpread(): boolean {
    return this.layout === 'cluster' && !this.tagged;
  }

  advance(format: Exclude<Format, 1>): void {
    if (this.format !== 2) this.format = format;
    for (const listener of this.spreadListeners.splice(0)) listener();
  }

  /** Calls `listener` when `slotFor` begins to give the slots of format 2. */
  onSpread(listener: () => void): void {
    this.spreadListeners.push(listener);
  }

  /** For a slot of format 1: the key that exists once the slot is retired, and stops its batches. */
  gateOf(slot: number): string | undefined {
    return this.gates?.get(slot);
  }

  /** Two keys that are never written, in distant slots unless `keyPrefix` has a hash tag. */
  probes(): string[] {
    return ['a', 'b'].map((tag) => `${this.prefix}receipt:{${tag}}`);
  }

  /** Takes what the first connection has found out. */
  settle(sharded: boolean): void {
    if (this.layout !== 'unknown') return;
    if (!sharded) return void (this.layout = 'single');
    this.useSlots('sharded');
    this.resharded();
  }

  /** The slot for the package's own state about `name`. */
  slotFor(name: string): number {
    return this.format === 1 ? this.baseSlotFor(name) : spreadSlotFor(name);
  }

  /** The slot for what is too little to be worth spreading, and so is the same in both formats. */
  baseSlotFor(name: string): number {
    return this.onlySlot ?? BASE_SLOTS[hashOf(name) >>> 28]!;
  }

  /** The slot of a whole key, `keyPrefix` included. */
  slotOf(key: string | Buffer): number {
    return this.onlySlot ?? calculateSlot(key);
  }

  /**
   * A key that never exists. While a slot moves, Redis stops a script halfway when it touches a
   * missing key, even one that it has just deleted. A script that declares this key never starts.
   */
  absentKeyIn(slot: number): string {
    return this.keyIn(slot, 'absent');
  }

  /** The whole name of one of the package's keys, placed in `slot`. */
  keyIn(slot: number, name: string): string {
    return this.clustered ? `${this.prefix}{${tagOf(slot)}}:${name}` : this.prefix + name;
  }

  private useSlots(layout: Layout): void {
    const { keyPrefix, tagged } = this;
    if (!tagged && keyPrefix.includes('{')) {
      // Redis looks no further than the first brace, so no later hash tag would count.
      throw invalidOption(MODULE, 'keyPrefix', 'free of "{", or have a whole hash tag', keyPrefix);
    }
    this.layout = layout;
    this.clustered = true;
    this.onlySlot = tagged ? calculateSlot(keyPrefix) : undefined;
    if (!tagged) this.gates = new Map(BASE_SLOTS.map((slot) => [slot, this.keyIn(slot, 'spread')]));
  }
}
