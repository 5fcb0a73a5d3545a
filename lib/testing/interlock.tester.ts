import { Inject, Injectable } from '@nestjs/common';
import { LimitTester } from './limit.tester.js';
import { LockTester } from './lock.tester.js';
import { OnceTester } from './once.tester.js';
import { OutageTester } from './outage.js';
import { ScriptTester } from './script.tester.js';

/**
 * A test's handle on `InterlockTestingModule`.
 *
 * @example
 * const { locks, limits, scripts } = app.get(InterlockTester);
 * locks.makeBusy(['stock', 'a']);
 */
@Injectable()
export class InterlockTester {
  constructor(
    /** Makes locks busy or lost, and lists the requests for them. */
    @Inject(LockTester) readonly locks: LockTester,
    /** Makes limits deny, and lists their calls. */
    @Inject(LimitTester) readonly limits: LimitTester,
    /** Stubs scripts, and lists their runs. */
    @Inject(ScriptTester) readonly scripts: ScriptTester,
    /** Abandons once-runs, and lists their calls. */
    @Inject(OnceTester) readonly once: OnceTester,
    /** Begins and ends an outage of Redis. */
    @Inject(OutageTester) readonly outage: OutageTester,
  ) {}

  /** Forgets all calls, locks, counts, records, denials and stubs, and ends an outage, for tests that share one module. */
  reset(): void {
    this.outage.end();
    this.locks.reset();
    this.limits.reset();
    this.scripts.reset();
    this.once.reset();
  }
}
