import fc from 'fast-check';
import { sharedRedis, startLimiter } from './support.js';
import { useVirtualClock } from './virtual-clock.js';

const server = sharedRedis();
const bucket = { name: 'late', algorithm: 'token-bucket', limit: 10, window: '1s' };
let limiter, clock;
let subjects = 0;

beforeAll(async () => {
  const started = await startLimiter(server);
  limiter = started.limiter;
  clock = useVirtualClock(started.app);
});

const remaining = async (policy = bucket) => (await limiter.peek(policy, 'a')).remaining;

test('a late refund does not let a token bucket pass its burst', async () => {
  const first = await limiter.consume(bucket, 'a', { cost: 5 });
  clock.micros += 400_000;
  await limiter.consume(bucket, 'a', { cost: 9 });
  await limiter.refund(first);
  expect(await remaining()).toBe(1);
});

test('nor does one that follows another refund', async () => {
  const first = await limiter.consume(bucket, 'a', { cost: 5 });
  const second = await limiter.consume(bucket, 'a', { cost: 5 });
  await limiter.refund(first);
  clock.micros += 400_000;
  await limiter.consume(bucket, 'a', { cost: 9 });
  await limiter.refund(second);
  expect(await remaining()).toBe(1);
});

test('hundreds of charges in flight are given back, less at most the refill of their flight', async () => {
  const policy = { ...bucket, burst: 1000 };
  const charges = [];
  for (; charges.length < 300; clock.micros += 10) charges.push(await limiter.consume(policy, 'a'));
  const [key] = await server.client.keys('*limit:*');
  expect(await server.client.strlen(key)).toBeLessThan(1126);
  await Promise.all(charges.map((charge) => limiter.refund(charge)));
  expect(await remaining(policy)).toBeGreaterThanOrEqual(995);
});

const steps = (gap, refunds, length) =>
  fc.array(
    fc.record({
      gap,
      limit: fc.constantFrom(10, 10, 10, 3, 40),
      cost: fc.oneof(fc.constant(1), fc.integer({ min: 1, max: 9 })),
      refund: fc.oneof(
        { arbitrary: fc.nat(60), weight: refunds },
        { arbitrary: fc.constant(null), weight: 4 },
      ),
    }),
    { minLength: length, maxLength: length },
  );

/** Compares the time to a full bucket with a replay of the history without the refunded charges. */
async function replay(burst, history, compare) {
  const subject = ++subjects;
  const log = [];
  for (const { gap, limit, cost, refund } of history) {
    clock.micros += gap * 1000;
    const policy = { ...bucket, limit, burst };
    const open = log.filter((charge) => charge.cost > 0);
    if (refund !== null && open.length > 0) {
      const charge = open[refund % open.length];
      await limiter.refund(charge.decision);
      charge.cost = 0;
    } else {
      const decision = await limiter.consume(policy, subject, { cost });
      if (decision.allowed) log.push({ at: clock.micros, limit, cost, decision });
    }
    // In millionths of a token.
    const debt = log.reduce((owed, { at, limit, cost }, i) => {
      const elapsed = (log[i + 1]?.at ?? clock.micros) - at;
      return Math.max(0, owed + cost * 1e6 - elapsed * limit);
    }, 0);
    const { resetMs } = await limiter.peek(policy, subject);
    compare(resetMs, Math.ceil(debt / (log.at(-1)?.limit ?? 1) / 1000));
  }
}

test('refunds in any order leave a token bucket as if their charges had not been made', () => {
  const histories = steps(fc.oneof(fc.constant(0), fc.nat(60), fc.nat(500)), 3, 30);
  const play = (history) => replay(12, history, (ms, exact) => expect(ms).toBe(exact));
  return fc.assert(fc.asyncProperty(histories, play), { seed: 4, numRuns: 40, endOnFailure: true });
});

test('with more charges in flight than the state tells apart, it is never fuller than that', () => {
  const histories = fc.tuple(steps(fc.nat(40), 0, 70), steps(fc.nat(40), 20, 80));
  const play = (parts) =>
    replay(500, parts.flat(), (ms, exact) => expect(ms).toBeGreaterThanOrEqual(exact));
  return fc.assert(fc.asyncProperty(histories, play), { seed: 4, numRuns: 8, endOnFailure: true });
});
