import { ConfigurationError, RedisRefusedError } from '../../common/errors.js';
import { decodeParts, encodePart } from '../../common/keys.js';
import { everyItem } from '../../common/listing.js';
import type { Page } from '../../common/listing.js';
import type { ConnectionManager } from '../../redis/connection-manager.js';
import { readValues, scanKeys } from '../../redis/scan.js';
import type { FoundValue } from '../../redis/scan.js';
import { Check } from '../check.js';
import { limitedSubject } from '../limited.js';
import type { CountFilter, LimitedSubject } from '../limited.js';
import { ALGORITHMS, MAX_LIMIT, parsePolicy } from '../policy.js';
import type { Policy } from '../policy.js';
import type { CalendarWindow } from '../rate-limit.options.js';
import { formerSpelling } from '../subject.js';
import { perform } from './limit-store.js';
import type { LimitStore } from './limit-store.js';

const COUNT_KEY = /^(limit:#?([^:]+):(?:([stf])(\d+)|c(\w+)@([^:]+)):)(.+)$/s;

/** Where `lua/parts/state.lua` keeps the fields that are read here. */
const [BLOCKED_UNTIL, USED, RATE, HEADER_SIZE] = [9, 25, 49, 57];

/** The count that a key names, with as much of its policy as the key tells. */
function countAt(key: string, limit = 1): Check | undefined {
  const [, keyPrefix, name, initial, ms, calendar, timeZone, subject] = COUNT_KEY.exec(key) ?? [];
  if (!keyPrefix) return undefined;
  const algorithm = ALGORITHMS.find((each) => each[0] === initial);
  const window = algorithm ? Number(ms) : ({ calendar, timeZone } as CalendarWindow);
  try {
    const given = { name: decodeParts(name!)[0]!, limit, window, algorithm };
    const policy = parsePolicy({ ...given, name: undefined }, key, 'reject', given.name);
    return new Check({ ...policy, keyPrefix }, subject!, 1);
  } catch (error) {
    if (error instanceof ConfigurationError) return undefined;
    throw error;
  }
}

/** Finds counts in Redis by their keys and values alone, for a process that has no policy. */
export class StoredCounts {
  constructor(
    private readonly manager: ConnectionManager,
    private readonly store: Pick<LimitStore, 'run'>,
  ) {}

  async limited(filter: CountFilter, cursor?: string): Promise<Page<LimitedSubject>> {
    const { name, search, where } = filter;
    // A search may match within the name, so a pattern cannot ask for one after the other.
    const piece = search?.needle ?? (name && `${encodePart(name, where)}:`) ?? '';
    const found = await scanKeys(this.manager, ['limit:', piece], cursor);
    const values = await readValues(this.manager, found.items);
    const limited = await Promise.all(values.flatMap((each) => this.judge(each, filter) ?? []));
    return { ...found, items: limited.flat() };
  }

  async policiesOf(name: string, subject: string, where: string): Promise<Policy[]> {
    const spellings = [subject, formerSpelling(subject)];
    const end = subject.split(/:|%3A/).at(-1)!;
    const read = (cursor?: string) =>
      scanKeys(this.manager, ['limit:', `${encodePart(name, where)}:`, end], cursor);
    const policies = new Map<string, Policy>();
    for await (const key of everyItem(read)) {
      const count = key.name.endsWith(end) ? countAt(key.name) : undefined;
      if (count?.policy.name !== name || !spellings.includes(count.subject)) continue;
      policies.set(count.policy.keyPrefix, count.policy);
    }
    return [...policies.values()];
  }

  /** Time only frees capacity, so only a count that was full when it was written is asked about. */
  private judge(
    { name, value, time }: FoundValue,
    filter: CountFilter,
  ): Promise<LimitedSubject[]> | undefined {
    if (value.length < HEADER_SIZE || value[0] !== 1) return undefined;
    const blockedUntil = value.readDoubleLE(BLOCKED_UNTIL);
    const blocked = blockedUntil > time * 1000;
    const limit = value.readDoubleLE(RATE) || 1;
    const used = value.readDoubleLE(USED);
    const stored = blockedUntil >= 1 && blockedUntil <= MAX_LIMIT ? blockedUntil : undefined;
    if (!blocked && used < (stored ?? limit)) return undefined;
    const count = countAt(name, limit);
    if (!count || !filter.accepts(count.policy.name, count.subject)) return undefined;
    // A block leaves no room for the capacity, and release 0.1.0 stored none. A burst may exceed the limit.
    const isBucket = count.policy.algorithm === 'token-bucket';
    const capacity = stored ?? (isBucket && used > limit ? used : limit);
    const check = new Check({ ...count.policy, capacity }, count.subject, 1);
    return perform(this.store, 'peek', [check]).then(
      () => (check.retryAfterMs > 0 ? [limitedSubject(check, blocked)] : []),
      (error: unknown) => {
        if (error instanceof RedisRefusedError && error.reason.includes('CORRUPT: ')) return [];
        throw error;
      },
    );
  }
}
