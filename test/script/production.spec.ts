import { renameSync, writeFileSync } from 'node:fs';
import { pathToFileURL } from 'node:url';
import { defineScript, InterlockEvents, ScriptError, ScriptService } from 'nestjs-interlock';
import { recordingLogger, startApp } from '../support/app.js';
import { startRedis } from '../support/servers.js';
import { failureOf, until } from '../support/waiting.js';
import { luaFile, script, setUp } from './support.js';

test('listed scripts are in Redis after the boot, and again after a restart', async () => {
  const file = luaFile('return 1');
  const listed = defineScript({ name: 'listed', file: pathToFileURL(file) });
  const { server, redis, scripts } = await setUp({ scripts: [listed] });
  const [{ sha, ...rest }] = scripts.list();
  expect(rest).toEqual({ name: 'listed', kind: 'script', file, slowRuns: 0, slowestMs: 0 });
  expect(await redis.script('EXISTS', sha)).toEqual([1]);
  await server.restart();
  await until(async () => (await redis.script('EXISTS', sha))[0] === 1);
});

test('a script that cannot be loaded fails the boot, and says why', async () => {
  const { url } = await startRedis();
  const boot = (...scripts) => failureOf(startApp({ redis: url, scripts }));
  const file = luaFile('local a = 1\nif a then\n  return 1');
  const error = await boot(defineScript({ name: 'open', file }));
  expect(error).toBeInstanceOf(ScriptError);
  expect(error).toMatchObject({
    file,
    line: 3,
    reason: expect.stringMatching(/^'end' expected.*<eof>/),
  });

  const inFile = (path) => defineScript({ name: 'a', file: path });
  expect((await boot(inFile(`${file}.missing`))).message).toMatch(/cannot read.*lua\.missing/);
  expect((await boot(inFile(luaFile(Buffer.from([0xe9]))))).message).toMatch(/UTF-8/);
  expect((await boot(inFile(file), script('return 1', { name: 'a' }))).message).toMatch(/Two diff/);
  expect((await boot('return 1')).message).toMatch(/"scripts\[0\]"/);
  await expect(startApp({ redis: url, scripting: { slow: 'x' } })).rejects.toThrow(
    /scripting.slow/,
  );
});

test('with Redis down the app boots, and a syntax error shows at the call', async () => {
  const server = await startRedis();
  await server.kill();
  const bad = script('\nreturn +');
  const app = await startApp({ redis: server.url, scripts: [bad], timeout: '10s' });
  await server.start();
  const error = await failureOf(app.get(ScriptService).run(bad));
  expect(error).toMatchObject({ line: 2, reason: expect.stringMatching(/^unexpected symbol/) });
});

test('a watched file is reloaded, and a broken edit keeps the old version', async () => {
  const file = luaFile('return 1');
  const edited = defineScript({ name: 'edited', file });
  const logger = recordingLogger();
  const { scripts } = await setUp({ scripts: [edited], scripting: { reload: true } }, { logger });
  writeFileSync(file, 'return +');
  await until(() => logger.lines.some((line) => /^error.*script.lua:1.*old version/.test(line)));
  expect(await scripts.run(edited)).toBe(1);
  writeFileSync(`${file}.new`, 'return 2');
  renameSync(`${file}.new`, file);
  await until(async () => (await scripts.run(edited)) === 2);
  expect(logger.lines.filter((line) => line.startsWith('error'))).toHaveLength(1);
});

test('reload() loads what has changed, and runOnce ids outlive the edit', async () => {
  const [good, bad] = ['good', 'bad'].map((name) =>
    defineScript({ name, file: luaFile('return 1') }),
  );
  const { scripts } = await setUp({ scripts: [good, bad] });
  await scripts.runOnce(good, 'id');
  writeFileSync(good.file, 'return 2');
  expect(await scripts.run(good)).toBe(1);
  expect(await scripts.reload()).toEqual(['good']);
  expect(await scripts.runOnce(good, 'id')).toEqual({ reply: 1, replayed: true });
  writeFileSync(good.file, 'return 3');
  writeFileSync(bad.file, 'return +');
  expect(await failureOf(scripts.reload())).toMatchObject({ script: 'bad', line: 1 });
  expect([await scripts.run(good), await scripts.run(bad)]).toEqual([3, 1]);
});

test('a slow script is reported by name, and a slow network is not', async () => {
  const logger = recordingLogger();
  const { app, proxy, scripts } = await setUp(
    { scripting: { slow: 40 }, timeout: '20s' },
    { logger },
  );
  const events = [];
  app.get(InterlockEvents).on('script.slow', (event) => events.push(event));
  const spin = script('for i = 1, 4e7 do end return 1', { name: 'spin' });
  expect(await scripts.run(spin)).toBe(1);
  proxy.delayReplies(80);
  await scripts.run(script('return 1'));
  expect(events).toEqual([{ name: 'spin', durationMs: expect.any(Number) }]);
  expect(scripts.list()[0]).toMatchObject({ slowRuns: 1, slowestMs: events[0].durationMs });
  expect(
    logger.lines.filter((line) => line.startsWith('warn: Script "spin" is slow')),
  ).toHaveLength(1);
});

test.each([true, false])(
  'with debug: %s, redis.log lines reach the logger or not',
  async (debug) => {
    const logger = recordingLogger();
    const { scripts } = await setUp({ scripting: { debug } }, { logger });
    const noisy = script(`redis.log(redis.LOG_WARNING, 'left:', 3) error('no')`, { name: 'noisy' });
    expect((await failureOf(scripts.run(noisy))).reason).toBe('no');
    expect(logger.lines.includes('warn: Script "noisy": left: 3')).toBe(debug);
  },
);
