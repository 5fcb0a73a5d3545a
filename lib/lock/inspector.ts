import { hostname } from 'node:os';
import { LRUCache } from 'lru-cache';
import { checkKnown, checkText, invalidOption } from '../common/checks.js';
import { RedisRefusedError } from '../common/errors.js';
import { reportedKey } from '../common/keys.js';
import { encodePrefix, Search, startsWith } from '../common/listing.js';
import type { Page } from '../common/listing.js';
import { MODULE } from '../common/tokens.js';
import type { LockInfo, LockListOptions, LockOwner } from './lock.interface.js';
import { READ } from './lock.options.js';
import type { LockRuntime } from './lock.runtime.js';
import { LockAction, LockOperation } from './store/lock.operation.js';
import type { Inspection, LockResult } from './store/lock.operation.js';

/** A batch of inspections reads few owners of each lock. A crowded one is read again, alone. */
const [FEW_OWNERS, MAX_OWNERS] = [16, 1000];
const MAX_INSTANCE_LENGTH = 200;
const PROCESS_ID_LENGTH = 12;

export function checkInstance(instance: unknown = `${hostname()}:${process.pid}`): string {
  const name = checkText(instance, MODULE, 'instance');
  if (name.length <= MAX_INSTANCE_LENGTH) return name;
  throw invalidOption(MODULE, 'instance', `at most ${MAX_INSTANCE_LENGTH} characters`, name);
}

const UNNAMED = 'process ';

/** Whether Redis has no `instance` for this owner, as for every process of release 0.1.0. */
export const isUnnamed = ({ instance }: LockOwner): boolean =>
  instance.startsWith(UNNAMED) && instance.length === UNNAMED.length + PROCESS_ID_LENGTH;

/** Reads locks for people: who holds them and since when, and which are held. */
export class Inspector {
  /** By process id. A process never changes its name, but one that is not found may be yet. */
  private readonly names = new LRUCache<string, string>({
    max: 10_000,
    ignoreFetchAbort: true,
    fetchMethod: (id) => this.runtime.store.directory!.instanceOf(id).catch(() => undefined),
  });
  private lastCrowd: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly runtime: LockRuntime,
    readonly instance: string,
  ) {}

  async inspect(encoded: string): Promise<LockInfo> {
    let found = await this.read(encoded, FEW_OWNERS);
    if (found[0] > FEW_OWNERS) {
      const again = () => this.read(encoded, MAX_OWNERS);
      found = await (this.lastCrowd = this.lastCrowd.then(again, again));
    }
    const [holders, ttlMs, waiting, permits, permitsUsed, fence, grants] = found;
    const held = holders > 0;
    const owners = held ? await Promise.all(grants.map((grant) => this.ownerOf(...grant))) : [];
    owners.sort((a, b) => a.fence - b.fence);
    const info = { key: reportedKey(encoded), held, holders, owners, ttlMs, waiting };
    if (!held) return { ...info, mode: null };
    if (permits > 0) return { ...info, mode: 'semaphore', fence, permits, permitsUsed };
    return { ...info, mode: permits === READ ? 'read' : 'write', fence };
  }

  async *list(options: LockListOptions): AsyncGenerator<LockInfo, void, undefined> {
    // The first step is a short cut, whose locks the later ones find again.
    const first = await this.page(options);
    const listed = new Set(first.items.map(({ key }) => JSON.stringify(key)));
    yield* first.items;
    for (let { cursor } = first; cursor !== undefined;) {
      const page = await this.page(options, cursor);
      yield* page.items.filter(({ key }) => !listed.has(JSON.stringify(key)));
      cursor = page.cursor;
    }
  }

  async page(options: LockListOptions, cursor?: string): Promise<Page<LockInfo>> {
    const where = 'LockService.list';
    checkKnown(options, ['prefix', 'search'], where);
    const { prefix = '', search: text = '' } = options;
    const start = prefix === '' ? '' : encodePrefix(prefix, where);
    const search = text === '' ? undefined : new Search(checkText(text, where, 'search'), where);
    // The piece may lie within the start, so a pattern cannot have both.
    const hint = { start, piece: start ? '' : (search?.needle ?? '') };
    const page = await this.runtime.store.directory!.keys(hint, cursor);
    const fits = (key: string) =>
      !key.includes('#') && (!start || startsWith(key, start)) && (search?.finds(key) ?? true);
    const inspections = page.items.filter(fits).map((key) =>
      this.inspect(key).catch((error: unknown) => {
        if (error instanceof RedisRefusedError && error.reason.includes('is not a lock')) return;
        throw error;
      }),
    );
    const items = (await Promise.all(inspections)).flatMap((lock) => (lock?.held ? [lock] : []));
    return { ...page, items };
  }

  private read(key: string, maxOwners: number): Promise<Inspection> {
    return new Promise((resolve, reject) => {
      const done = resolve as (result: LockResult) => void;
      const operation = new LockOperation(
        LockAction.inspect,
        key,
        '',
        maxOwners,
        0,
        0,
        done,
        reject,
      );
      this.runtime.store.send(operation);
    });
  }

  private async ownerOf(token: string, fence: number, sinceMs: number): Promise<LockOwner> {
    const id = token.slice(-PROCESS_ID_LENGTH);
    const instance = id === this.runtime.processId ? this.instance : await this.names.fetch(id);
    return { instance: instance ?? UNNAMED + id, since: new Date(sinceMs), fence };
  }
}
