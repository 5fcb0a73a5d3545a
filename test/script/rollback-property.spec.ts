import fc from 'fast-check';
import { ScriptService } from 'nestjs-interlock';
import { startApp } from '../support/app.js';
import { startRedis } from '../support/servers.js';
import { failureOf } from '../support/waiting.js';
import { script } from './support.js';
import { commandOf, INTERPRETER, readable, seeds, SNAPSHOT } from './writes.js';
import { TYPES, UNREPEATABLE, WRITES } from './writes.js';

const interpreter = script(INTERPRETER, { binary: true });
const runs = (numRuns) => ({
  seed: Number(process.env.SEED ?? 5),
  numRuns: numRuns * Number(process.env.SCALE ?? 1),
});
const protocol = fc.constantFrom(2, 3);
let redis, scripts;

beforeAll(async () => {
  const server = await startRedis();
  redis = server.client;
  scripts = (await startApp({ redis: server.url })).get(ScriptService);
});

const snapshot = async () => readable(await redis.evalBuffer(SNAPSHOT, 0));
const run = (commands, resp, ending) =>
  scripts.run(interpreter, { args: [JSON.stringify(commands), resp, ending] });
const plain = (commands, resp = 2) =>
  redis.evalBuffer(INTERPRETER, 0, JSON.stringify(commands), resp, '');

async function reset(commands) {
  await Promise.all([redis.flushall(), plain(commands)]);
}

/** Commands of any kind, or of a few neighbouring kinds, which meet on the same keys more often. */
function programs(lines) {
  const of = (some) => fc.array(fc.oneof(...some.map(commandOf)), { minLength: 1, maxLength: 12 });
  const general = lines.filter((line) => /^(DEL|RENAME|PEXPIREAT|COPY) /.test(line));
  const families = TYPES.map((type) =>
    lines.filter((line) => line.split(' ').includes(`$${type}`)),
  );
  return fc.oneof(of(lines), ...families.map((family) => of([...family, ...general])));
}

async function expectUndone(start, commands, resp, ending = 'raise') {
  await reset(start);
  const before = await snapshot();
  const error = await failureOf(run(commands, resp, ending));
  expect(error).toMatchObject({ reason: 'undo', undoFailure: undefined });
  expect(await snapshot()).toEqual(before);
}

test('random writes and then a failure leave the data as it was', () => {
  const endings = fc.constantFrom('raise', 'return');
  const all = programs([...WRITES, ...UNREPEATABLE]);
  return fc.assert(fc.asyncProperty(seeds, all, protocol, endings, expectUndone), runs(600));
}, 120_000);

test('each write is undone on its own', async () => {
  for (const line of [...WRITES, ...UNREPEATABLE]) {
    const alone = commandOf(line).map((command) => [command]);
    await fc.assert(fc.asyncProperty(seeds, alone, protocol, expectUndone), runs(5));
  }
}, 120_000);

test(
  'with no failure, the reply and the data are those of plain EVAL',
  () =>
    fc.assert(
      fc.asyncProperty(seeds, programs(WRITES), protocol, async (start, commands, resp) => {
        await reset(start);
        const expected = [readable(await plain(commands, resp)), await snapshot()];
        await reset(start);
        expect([readable(await run(commands, resp, '')), await snapshot()]).toEqual(expected);
      }),
      runs(500),
    ),
  120_000,
);

test('in one batch, the calls that fail leave no trace among those that succeed', () => {
  const repeatable = programs(WRITES.filter((line) => !line.startsWith('X')));
  const calls = fc.array(fc.tuple(repeatable, protocol, fc.boolean()), { maxLength: 6 });
  return fc.assert(
    fc.asyncProperty(seeds, calls, async (start, batch) => {
      await reset(start);
      for (const [commands, resp, fails] of batch) if (!fails) await plain(commands, resp);
      const expected = await snapshot();
      await reset(start);
      await Promise.allSettled(batch.map(([c, resp, fails]) => run(c, resp, fails ? 'raise' : '')));
      expect(await snapshot()).toEqual(expected);
    }),
    runs(150),
  );
}, 120_000);
