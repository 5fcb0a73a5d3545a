import ms from 'ms';
import { checkKnown, checkText } from '../common/checks.js';
import { encodePart } from '../common/keys.js';
import type { ReportedKey } from '../common/keys.js';
import { Search } from '../common/listing.js';
import type { Check } from './check.js';
import type { Policy } from './policy.js';
import { reportedSubject } from './subject.js';

/** A subject that has nothing left of a limit, or is blocked under it. */
export interface LimitedSubject {
  /** The limit's name, or for an unnamed one the class or method that declares it. */
  name: string;
  /** `[]` stands for all callers together. */
  subject: ReportedKey;
  /**
   * Tells apart the counts of one name, for people: `'15m'`, `'1s token-bucket'` or
   * `'month@asia/tokyo'`.
   */
  window: string;
  /** What is left of the limit. */
  remaining: number;
  /** The time until a call that costs 1 is allowed. */
  retryAfterMs: number;
  /** Whether a `block` or a `blockFor` is in force. */
  blocked: boolean;
}

/** The options of `RateLimitService.limited`. */
export interface LimitedOptions {
  /** Lists only the limit of this name. */
  name?: string;
  /** Lists only those whose name or subject has this text. */
  search?: string;
}

/** Checked `LimitedOptions`. */
export class CountFilter {
  readonly name: string | undefined;
  readonly search: Search | undefined;

  constructor(
    options: LimitedOptions,
    readonly where: string,
  ) {
    checkKnown(options, ['name', 'search'], where);
    const { name, search = '' } = options;
    this.name = name === undefined ? name : checkText(name, where, 'name');
    if (search !== '') this.search = new Search(checkText(search, where, 'search'), where);
  }

  /** @param subject As `encodeSubject` gives it. */
  accepts(name: string, subject: string): boolean {
    const { search } = this;
    if (name !== (this.name ?? name)) return false;
    return !search || search.finds(subject) || search.finds(encodePart(name, this.where));
  }
}

function windowOf({ calendar, windowMs, algorithm }: Policy): string {
  if (calendar) return calendar.id;
  // `ms` rounds, and 100 s must not pass for two minutes.
  const short = ms(windowMs) as ms.StringValue;
  const length = ms(short) === windowMs ? short : `${windowMs / 1000}s`;
  return algorithm === 'sliding-window' ? length : `${length} ${algorithm}`;
}

/** Reports a check that a store has answered. */
export function limitedSubject(check: Check, blocked: boolean): LimitedSubject {
  const { policy, remaining, retryAfterMs } = check;
  const subject = reportedSubject(check.subject);
  return { name: policy.name, subject, window: windowOf(policy), remaining, retryAfterMs, blocked };
}
