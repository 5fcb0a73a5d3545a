import { Inject, Injectable } from '@nestjs/common';
import { InterlockEvents } from '../common/events.js';
import type { IdempotencyCode } from '../common/idempotency.error.js';
import { encodeKey } from '../common/keys.js';
import type { Key, ReportedKey } from '../common/keys.js';
import { OnceStore } from '../once/store/once.store.js';
import type { MemoryOnceStore } from './memory-once.store.js';

/** One call of `OnceService.run`, or of an `@Idempotent` or `@OncePerTick` method. */
export interface OnceCall {
  /** The record's key. */
  key: ReportedKey;
  /** What became of the call, or the code of its `IdempotencyError`. */
  outcome: 'ran' | 'replayed' | 'skipped' | IdempotencyCode;
}

/** Watches and steers the records of a test. A decorator's key is its name, its scope and its id. */
@Injectable()
export class OnceTester {
  /** Every call so far, in the order in which they ended. */
  readonly calls: OnceCall[] = [];

  constructor(
    @Inject(OnceStore) private readonly store: MemoryOnceStore,
    @Inject(InterlockEvents) events: InterlockEvents,
  ) {
    for (const outcome of ['ran', 'replayed', 'skipped'] as const)
      events.on(`once.${outcome}`, ({ key }) => this.calls.push({ key, outcome }));
    events.on('once.refused', ({ key, code }) => this.calls.push({ key, outcome: code }));
  }

  /** Leaves the key as a process does that dies in mid-run. A run under way has its signal aborted. */
  abandon(key: Key): void {
    const encoded = encodeKey(key, 'OnceTester.abandon');
    const { attempt = 1, fingerprint } = this.store.records.get(encoded) ?? {};
    this.store.replace(encoded, { fingerprint, attempt, ends: Infinity });
  }

  /** @internal */
  reset(): void {
    for (const key of this.store.records.keys()) this.store.replace(key);
    this.calls.length = 0;
  }
}
