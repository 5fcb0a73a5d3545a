import { Inject, Injectable } from '@nestjs/common';
import { checkBoolean, checkFunction, checkKnown } from '../common/checks.js';
import type { WithAnyText } from '../common/checks.js';
import { encodeKey, reportedKey } from '../common/keys.js';
import type { Key, ReportedKey } from '../common/keys.js';
import { Claim } from './claim.js';
import { fingerprintOf } from './fingerprint.js';
import { Flights } from './flights.js';
import { resolveRunOptions } from './once.options.js';
import type { OnceOptions } from './once.options.js';
import { decodeOutcome, encodeValue, holdsValue } from './outcome.js';
import type { Jsonified } from './outcome.js';
import { freesKey } from './run.js';
import type { OnceRun } from './run.js';
import { OnceAction, OnceOperation, Terms } from './store/once.operation.js';
import type { Inspection } from './store/once.operation.js';

/** What `OnceService.run` gives. */
export interface OnceResult<T> {
  /** As JSON has it, for the first caller too, so that all callers get the same. */
  value: Jsonified<T>;
  /** Whether another call did the work. */
  replayed: boolean;
}

/** A run whose process fell silent before it had recorded an outcome. */
export interface AbandonedRun {
  /** The record's key, which `forget` takes. */
  key: ReportedKey;
  /** 1, or more if it was a rerun. */
  attempt: number;
  /** When it started. */
  startedAt: Date;
  /** When its lease ended. */
  abandonedAt: Date;
}

/**
 * Runs work once for a key, across all processes, and gives every caller its result.
 *
 * @example
 * constructor(private readonly once: OnceService) {}
 *
 * async charge(orderId: string) {
 *   const { value } = await this.once.run(['charge', orderId], () => payments.charge(orderId));
 *   return value;
 * }
 */
@Injectable()
export class OnceService {
  constructor(@Inject(Flights) private readonly flights: Flights) {}

  /**
   * Runs `work`, unless a call with this key has run it or is running it. Then it gives that result.
   *
   * @example
   * const { value, replayed } = await once.run(['webhook', event.id], () => fulfil(event));
   */
  async run<T, D extends string = string>(
    key: Key,
    work: (run: OnceRun) => T | PromiseLike<T>,
    options?: WithAnyText<OnceOptions, D>,
  ): Promise<OnceResult<T>> {
    const where = 'OnceService.run';
    const { defaults } = this.flights.runs;
    checkFunction(work, where, 'work');
    const resolved =
      options === undefined ? defaults : resolveRunOptions(options as OnceOptions, defaults, where);
    const fingerprint = fingerprintOf(options?.fingerprint, where);
    const claim = new Claim(encodeKey(key, where), undefined, fingerprint, resolved);
    const run = await this.flights.enter(claim);
    if (typeof run === 'string') return { value: claim.valueIn(run) as never, replayed: true };
    let begun = false;
    let value: unknown;
    try {
      run.assertHeld();
      begun = true;
      value = await work(run);
    } catch (error) {
      await (begun ? run.fail(error, freesKey(claim, error, true)) : run.free());
      throw error;
    }
    const { outcome, plain } = encodeValue(value);
    await run.finish(outcome);
    if (!plain && holdsValue(outcome)) value = decodeOutcome(outcome);
    return { value: value as never, replayed: false };
  }

  /**
   * Deletes a key's record, so that the next call runs. False if it had none. A run that is under way
   * has its signal aborted, and its result is not recorded; `ifAbandoned` leaves all but a dead one.
   */
  async forget(key: Key, options: { ifAbandoned?: boolean } = {}): Promise<boolean> {
    const where = 'OnceService.forget';
    checkKnown(options, ['ifAbandoned'], where);
    const only = checkBoolean(options.ifAbandoned ?? false, where, 'ifAbandoned');
    const result = await this.ask(OnceAction.forget, encodeKey(key, where), only ? '1' : '');
    // The message that tells of it may come after this process's next call.
    if (typeof result === 'string') this.flights.runs.revoke(new Set([result]));
    return result !== 0;
  }

  /**
   * The whole app's runs whose outcome is unknown, in no order. It reads only records that have not finished.
   *
   * @example
   * for await (const { key } of once.abandoned()) {
   *   const [name, orderId] = typeof key === 'string' ? key.split(':') : key;
   *   if (name !== 'charge') continue;
   *   if (!(await wasCharged(orderId))) await once.forget(key, { ifAbandoned: true });
   * }
   */
  async *abandoned(): AsyncGenerator<AbandonedRun, void, undefined> {
    const listed = new Set<string>();
    for await (const keys of this.flights.store.unfinished()) {
      const found = await Promise.all(keys.map((key) => this.ask(OnceAction.inspect, key, '')));
      for (const [at, key] of keys.entries()) {
        const run = found[at] as Inspection;
        if (!run || listed.has(key)) continue;
        listed.add(key);
        const [attempt, since, leaseEnd] = run;
        const times = { startedAt: new Date(since), abandonedAt: new Date(leaseEnd) };
        yield { key: reportedKey(key), attempt, ...times };
      }
    }
  }

  private ask(action: Terms['action'], key: string, extra: string): Promise<unknown> {
    const { store, runs } = this.flights;
    const replicas = action === OnceAction.inspect ? 0 : runs.defaults.lock.replicas;
    return new Promise((answered, failed) => {
      const terms = new Terms(action);
      store.send(new OnceOperation(terms, key, '', '', extra, replicas, { answered, failed }));
    });
  }
}
