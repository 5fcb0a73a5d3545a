import type { Page } from '../../common/listing.js';
import type { ConnectionManager } from '../../redis/connection-manager.js';
import { readValues, scanKeys } from '../../redis/scan.js';
import { majorityOf } from './quorum-tally.js';

/** How many locks are taken from the index of expiries, before the scan. */
const INDEXED = 512;

/** Narrows a listing. Keys that do not fit may be listed all the same. */
export interface KeyHint {
  readonly start: string;
  readonly piece: string;
}

/** What a store can tell beyond the state of one lock. */
export interface LockDirectory {
  /** One step through the keys of the locks that may be held. The first may be repeated later. */
  keys(hint: KeyHint, cursor: string | undefined): Promise<Page<string>>;
  /** The `instance` of the process that a token names. */
  instanceOf(processId: string): Promise<string | undefined>;
}

export class ServerDirectory implements LockDirectory {
  constructor(
    private readonly manager: ConnectionManager,
    private readonly indexIn: (slot: number) => string,
  ) {}

  /**
   * Only a scan finds the locks of release 0.1.0, and it is slow to find a few among millions of
   * other keys. So the first step reads the index of expiries, which mostly has them all.
   */
  async keys({ start, piece }: KeyHint, cursor: string | undefined): Promise<Page<string>> {
    if (cursor === undefined) return { items: await this.indexed(), cursor: '' };
    const page = await scanKeys(this.manager, [`lock:${start}`, piece], cursor || undefined);
    return { ...page, items: page.items.map(({ name }) => name.slice('lock:'.length)) };
  }

  async instanceOf(processId: string): Promise<string | undefined> {
    const { keys } = this.manager;
    const name = `instance:${processId}`;
    const key = keys.keyIn(keys.baseSlotFor(processId), name);
    return (await readValues(this.manager, [{ name, key }]))[0]?.value.toString();
  }

  /** Those of these locks that this deployment has. */
  async having(keys: readonly string[]): Promise<string[]> {
    const space = this.manager.keys;
    const found = keys.map((name) => ({
      name,
      key: space.keyIn(space.slotFor(name), `lock:${name}`),
    }));
    return (await readValues(this.manager, found)).map(({ name }) => name);
  }

  ping(): Promise<void> {
    return this.manager.ping();
  }

  private async indexed(): Promise<string[]> {
    const { keys, main } = this.manager;
    const { slots } = keys;
    const reads = slots.map(async (slot) => {
      const index = this.indexIn(slot);
      // Those that have expired and wait for the sweeper come first, so it is read from the end.
      const found = await main.use(
        slot,
        ({ client }) => client.zrange(index, String(-Math.ceil(INDEXED / slots.length)), '-1'),
        { repeatable: true, keys: [index] },
      );
      return found.map((key) => key.slice(keys.keyIn(slot, 'lock:').length));
    });
    return (await Promise.all(reads)).flat();
  }
}

/** Lists one server after the other. A lock is listed by the first of them that has it. */
export class QuorumDirectory implements LockDirectory {
  constructor(private readonly servers: readonly ServerDirectory[]) {}

  async keys(hint: KeyHint, cursor = '0'): Promise<Page<string>> {
    const { servers } = this;
    const [first, within] = cursor.split('/');
    const index = Number(first);
    let page: Page<string> = { items: [] };
    try {
      page = (await servers[index]?.keys(hint, within)) ?? page;
    } catch (error) {
      // A held lock is on a majority, and so on some server of any majority that answers.
      const pings = await Promise.allSettled(servers.map((server) => server.ping()));
      const up = pings.map(({ status }) => status === 'fulfilled');
      if (up[index] || up.filter(Boolean).length < majorityOf(servers)) throw error;
    }
    const earlier = servers.slice(0, index).map((one) => one.having(page.items).catch(() => []));
    const listed = new Set((await Promise.all(earlier)).flat());
    // What the index of a later server has, its scan finds again.
    const items =
      index > 0 && within === undefined ? [] : page.items.filter((key) => !listed.has(key));
    if (page.cursor !== undefined) return { items, cursor: `${index}/${page.cursor}` };
    return index + 1 < servers.length ? { items, cursor: `${index + 1}` } : { items };
  }

  instanceOf(processId: string): Promise<string | undefined> {
    const known = async (server: ServerDirectory) =>
      (await server.instanceOf(processId)) ?? Promise.reject(new Error('unknown'));
    return Promise.any(this.servers.map(known));
  }
}
