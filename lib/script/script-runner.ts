import type { Script } from './definition.js';
import type { ScriptCall } from './script-call.js';

/** A script or function that the app has loaded. */
export interface LoadedScript {
  /** The name that it was defined with. */
  name: string;
  /** Whether `defineScript` or `defineFunction` made it. */
  kind: 'script' | 'function';
  /** Its file, if it has one. */
  file: string | undefined;
  /** The SHA-1 of the text that Redis was given: for a script, what `SLOWLOG` shows. */
  sha: string | undefined;
  /** How often it kept Redis busy for longer than the `slow` threshold. */
  slowRuns: number;
  /** The longest of those times, or 0. */
  slowestMs: number;
}

/** All that `ScriptService` and `@AtomicScript` need of Redis. */
export abstract class ScriptRunner {
  /** Makes a script known before its first call, so that the boot can load it. */
  abstract register(script: Script): void;
  /** Starts a call, and ends it now or later. What this throws fails the call. */
  abstract run(call: ScriptCall): void;
  abstract list(): LoadedScript[];
  /** Loads the files that have changed, and gives the names of their scripts. */
  abstract reload(): Promise<string[]>;
}
