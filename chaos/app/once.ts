import { setTimeout as sleep } from 'node:timers/promises';
import type { OnceRun } from 'nestjs-interlock';
import { now, WAIT } from '../parameters.js';
import type { Result } from '../records.js';
import type { Caller, Context } from './context.js';

/** All processes draw their keys from the last two seconds, so each is asked for long after its run. */
const NEW_KEY_MS = 40;
const RECENT_KEYS = 50;
const LONGEST_WORK_MS = 200;

/** The callers whose work is to run once. The first part of a key says what follows an abandoned run. */
export function onceCallers(context: Context): Caller[] {
  const { once, keys, history, random, settings, keepsLocks } = context;
  let runs = 0;
  const caller = (onAbandoned: 'reject' | 'rerun') => () => {
    // A process that is about to be hit goes for new keys, so that the fault finds it in mid-run.
    const age = keepsLocks() ? 0 : random.below(RECENT_KEYS);
    const key = `${onAbandoned}:${Math.floor(now() / NEW_KEY_MS) - age}`;
    const [slot, start] = [keys.baseSlotFor(key), now()];
    const work = async ({ attempt }: OnceRun) => {
      const run = `${settings.worker}.${runs++}`;
      history.addNow({ type: 'work', run, key, slot, attempt, start, from: now() });
      await sleep(random.below(LONGEST_WORK_MS));
      while (keepsLocks()) await sleep(20);
      history.addNow({ type: 'work done', run, to: now() });
      return run;
    };
    const call = () =>
      once.run(key, work, { onAbandoned, wait: WAIT }).catch((error: { code?: string }) => {
        if (error.code !== 'IN_PROGRESS' && error.code !== 'OUTCOME_UNKNOWN') throw error;
      });
    const got = (result: Awaited<ReturnType<typeof call>>): Result =>
      result ? { outcome: 'ok', run: result.value } : { outcome: 'busy' };
    return history.call({ kind: 'once', key, slot }, call, got);
  };
  return [
    [4, caller('reject')],
    [2, caller('rerun')],
  ];
}
