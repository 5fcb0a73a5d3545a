/**
 * Unit tests with no Redis.
 *
 * @module testing
 */
export { InterlockTester } from './interlock.tester.js';
export type { DenyOptions, LimitCall, LimitTester } from './limit.tester.js';
export type { LockCall, LockTester } from './lock.tester.js';
export type { OutageTester } from './outage.js';
export type { OnceCall, OnceTester } from './once.tester.js';
export type { RedisReply, ScriptRun, ScriptTester, StubResult } from './script.tester.js';
export { InterlockTestingModule } from './testing.module.js';
