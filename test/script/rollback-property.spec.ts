import fc from 'fast-check';
import { ScriptService } from 'nestjs-interlock';
import { startApp } from '../support/app.js';
import { startRedis } from '../support/servers.js';
import { failureOf } from '../support/waiting.js';
import { script } from './support.js';
import { commandOf, INTERPRETER, readable, seeds, SNAPSHOT, spelledOut } from './writes.js';
import { TYPES, UNREPEATABLE, WRITES } from './writes.js';

const interpreter = script(INTERPRETER, { binary: true });
const runs = (numRuns) => ({
  seed: Number(process.env.SEED ?? 5),
  numRuns: numRuns * Number(process.env.SCALE ?? 1),
});
const protocol = fc.constantFrom(2, 3);
let redis, scripts;

beforeAll(async () => {
  const server = await startRedis(['stream-node-max-entries 2']);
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
  const failures = fc.constantFrom('raise', 'return');
  const all = programs([...WRITES, ...UNREPEATABLE]);
  return fc.assert(fc.asyncProperty(seeds, all, protocol, failures, expectUndone), runs(600));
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

/** Such a script gets only the handlers of its commands, and none for its last write. */
async function expectAsPlainOrUndone(start, commands, manners, ending) {
  const lua = spelledOut(
    commands.map((command, i) => [command, manners[i]]),
    ending,
  );
  await reset(start);
  const before = await snapshot();
  const failed = (error) => ({ undoFailure: error.undoFailure });
  const reply = readable(await redis.evalBuffer(lua, 0).catch(failed));
  const expected = [reply, reply && 'undoFailure' in Object(reply) ? before : await snapshot()];
  await reset(start);
  const own = await scripts.run(script(lua, { binary: true })).catch(failed);
  expect([readable(own), await snapshot()]).toEqual(expected);
}

const manners = fc.array(fc.constantFrom('unread', 'read', 'alias'), { minLength: 12 });
const endings = fc.constantFrom('raise', 'succeed', 'last');

test('a script that names its commands does what plain EVAL does, or nothing', () => {
  const short = programs(WRITES).map((commands) => commands.slice(0, 4));
  return fc.assert(
    fc.asyncProperty(seeds, short, manners, endings, expectAsPlainOrUndone),
    runs(200),
  );
}, 120_000);

test('trims that wait for the end of the call leave the stream that plain EVAL leaves', () => {
  // prettier-ignore
  const lines = [
    'XADD x1 next f v', 'XADD x1 MAXLEN $count next f v', 'XADD x1 MAXLEN ~ 2 next f v', 'XADD x1 MINID $id next f v',
    'XTRIM x1 MAXLEN $count', 'XTRIM x1 MAXLEN ~ 2', 'XTRIM x1 MINID $id', 'XTRIM x1 MINID ~ $id',
  ];
  const others = ['XLEN x1', 'DEL x1', 'RENAME x1 x2', 'COPY x1 x2 REPLACE', 'XTRIM x1 MAXLEN ~ 0'];
  const step = fc.oneof(
    { weight: 6, arbitrary: fc.oneof(...lines.map(commandOf)) },
    fc.oneof(...others.map(commandOf)),
  );
  const commands = fc
    .array(step, { minLength: 1, maxLength: 5 })
    .map((all) => all.map((words, i) => words.map((w) => (w === 'next' ? `${7 + i}-0` : w))));
  const start = fc.constant([1, 2, 3, 4, 5].map((id) => ['XADD', 'x1', `${id}-0`, 'f', 'v']));
  return fc.assert(
    fc.asyncProperty(start, commands, manners, endings, expectAsPlainOrUndone),
    runs(150),
  );
}, 120_000);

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
