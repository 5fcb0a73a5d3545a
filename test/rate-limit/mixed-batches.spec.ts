import fc from 'fast-check';
import { allFit, Check } from '../../lib/rate-limit/check.js';
import { MemoryLimitStore } from '../../lib/rate-limit/model/memory-limit-store.js';
import { parsePolicy } from '../../lib/rate-limit/policy.js';
import { LimitStore, perform } from '../../lib/rate-limit/store/limit-store.js';
import { ALGORITHMS, sharedRedis, startLimiter } from './support.js';
import { useVirtualClock } from './virtual-clock.js';

// A batch folds like steps into runs, and carries each count from one step to the next.

const server = sharedRedis();
const HOUR = 3_600_000;

const policies = [
  ...ALGORITHMS.map((algorithm) => ({ algorithm, window: HOUR })),
  { window: { calendar: 'hour' } },
  { window: HOUR, blockFor: HOUR / 10 },
  // The token bucket's count again, under another limit.
  {
    name: `mixed${ALGORITHMS.indexOf('token-bucket')}`,
    algorithm: 'token-bucket',
    window: HOUR,
    limit: 12,
  },
].map((more: any, i) => parsePolicy({ name: `mixed${i}`, limit: 8, ...more }, '', 'reject'));

const item = fc.record({
  policy: fc.nat(policies.length - 1),
  subject: fc.nat(2),
  cost: fc.oneof(fc.constant(1), fc.nat(3), fc.nat(9)),
  untilMore: fc.boolean(),
});
const operation = fc.record({
  action: fc.oneof(
    { weight: 6, arbitrary: fc.constant('consume') },
    { weight: 3, arbitrary: fc.constantFrom('peek', 'refund', 'refund', 'charge') },
    { weight: 1, arbitrary: fc.constantFrom('reset', 'block') },
  ),
  items: fc.oneof(fc.tuple(item), fc.array(item, { minLength: 2, maxLength: 4 })),
  // It is made once for each of these, which shift its subjects.
  shifts: fc.constantFrom([0], [0], [0, 0, 0], [0, 1, 2], [0, 0, 1], [0, 1, 1]),
});
const batches = fc.array(
  fc.record({
    gapMs: fc.oneof(fc.constant(0), fc.nat(HOUR / 50), fc.nat(HOUR / 2)),
    operations: fc.array(operation, { minLength: 1, maxLength: 8 }),
  }),
  { minLength: 6, maxLength: 12 },
);

const answerOf = ({ remaining, resetMs, retryAfterMs }) => ({ remaining, resetMs, retryAfterMs });

test('a batch of mixed operations is answered as the TypeScript model answers them in turn', async () => {
  const { app } = await startLimiter(server);
  const clock = useVirtualClock(app);
  const stores = [app.get(LimitStore), new MemoryLimitStore(() => clock.micros)];
  // A call with the wrong boundaries would be sent again, out of its turn.
  const calendar = policies[3].calendar;
  const around = calendar.around.bind(calendar);
  calendar.around = () => around(clock.micros / 1000);
  let round = 0;

  const play = async (batches) => {
    round++;
    /** Each is a check for Redis and its twin for the model, as are the `pairs` of a job. */
    const charges = [];
    const jobOf = ({ action, items }, shift) => {
      if (action === 'refund') {
        const pair = charges.splice(-1 - items[0].subject, 1)[0];
        return { action, pairs: pair ? [pair.map((check) => check.part(check.cost))] : [] };
      }
      const pairs = items.slice(0, action === 'consume' ? undefined : 1).map((each) =>
        stores.map(() => {
          const subject = `${round}-${each.subject + shift}`;
          const check = new Check(policies[each.policy], subject, each.cost);
          return Object.assign(check, { untilMore: each.untilMore });
        }),
      );
      return { action, pairs };
    };
    for (const { gapMs, operations } of batches) {
      clock.micros += (1 + gapMs) * 1000;
      const jobs = operations
        .flatMap((each) => each.shifts.map((shift) => jobOf(each, shift)))
        .filter(({ pairs }) => pairs.length > 0);
      const checksOf = ({ pairs }, side) => pairs.map((pair) => pair[side]);
      await Promise.all(
        stores.flatMap((store, side) =>
          jobs.map((job) => perform(store, job.action, checksOf(job, side))),
        ),
      );
      const [lua, model] = [0, 1].map((side) =>
        jobs.map((job) => checksOf(job, side).map(answerOf)),
      );
      // Lua dates a charge that follows a reset a microsecond later, and times are rounded up.
      const twins = model.flat();
      for (const [i, answer] of lua.flat().entries()) {
        for (const time of ['resetMs', 'retryAfterMs']) {
          if (twins[i][time] > 0 && answer[time] === twins[i][time] + 1) answer[time]--;
        }
      }
      expect(lua).toEqual(model);
      for (const job of jobs) {
        const charged =
          job.action === 'charge' || (job.action === 'consume' && allFit(checksOf(job, 0)));
        if (charged) charges.push(...job.pairs);
      }
    }
  };
  await fc.assert(fc.asyncProperty(batches, play), { seed: 23, numRuns: 60 });
});
