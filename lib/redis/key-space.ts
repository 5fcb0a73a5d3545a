import calculateSlot from 'cluster-key-slot';

const SLOTS = 16_384;

/**
 * On Cluster the package's keys are dealt into this many groups, each in one slot. With a slot for
 * every key no two operations could share a batch. Part of the stored format.
 */
const GROUPS = 32;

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

/** Names the package's keys, and tells which slot a key is in. Without Cluster every slot is 0. */
export class KeySpace {
  /** Starts the name of every key and channel of the package. */
  readonly prefix: string;
  /** Set when a hash tag in `keyPrefix` puts every key in one slot. */
  private readonly onlySlot: number | undefined;

  constructor(
    /** ioredis's `keyPrefix`, which the package applies by itself. */
    readonly keyPrefix: string,
    prefix: string,
    readonly clustered: boolean,
  ) {
    this.prefix = `${keyPrefix}${prefix}:`;
    if (!clustered) this.onlySlot = 0;
    else if (/^[^{]*\{[^}]+\}/.test(keyPrefix)) this.onlySlot = calculateSlot(keyPrefix);
  }

  /** The slot for the package's own state about `name`. */
  slotFor(name: string): number {
    return this.onlySlot ?? ((calculateSlot(name) % GROUPS) + 0.5) * (SLOTS / GROUPS);
  }

  /** The slot of a whole key, `keyPrefix` included. */
  slotOf(key: string | Buffer): number {
    return this.onlySlot ?? calculateSlot(key);
  }

  /** The whole name of one of the package's keys, placed in `slot`. */
  keyIn(slot: number, name: string): string {
    return this.clustered ? `${this.prefix}{${tagOf(slot)}}:${name}` : this.prefix + name;
  }
}
