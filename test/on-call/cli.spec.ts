import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { formatKey, parseKey } from '../../lib/common/printable.js';
import { startRedis } from '../support/servers.js';
import { statusesOf, useCli } from './cli.js';
import { all, AWKWARD, instance, LOGIN, sorted } from './support.js';

const cli = useCli();
const UNSAFE = /[\p{Cc}\p{Cf}]/u;

test('a printed key is safe in a terminal, and reads back as itself', () => {
  const text = fc.oneof(
    fc.string({ unit: 'binary', minLength: 1 }),
    fc.string({ minLength: 1 }),
    fc.constantFrom(...AWKWARD),
  );
  const property = fc.property(fc.oneof(text, fc.array(text)), (key) => {
    expect(formatKey(key)).not.toMatch(UNSAFE);
    expect(formatKey(key)).not.toMatch(/^-/);
    expect(parseKey(formatKey(key))).toEqual(key);
  });
  fc.assert(property, { seed: 18, numRuns: 500 });
});

test('lists locks as a table or JSON, and releases one by what it printed', async () => {
  const { url } = await startRedis();
  const { locks } = await instance(url, { instance: 'pod-7', prefix: 'shop' });
  const lock = await locks.acquire(['user', `${AWKWARD[1]}:x`]);
  await locks.acquire('stock:42', { permits: 3 });
  const run = (...args) => cli(url, '--prefix', 'shop', ...args);
  const [table, { json }] = await Promise.all([run('locks'), run('locks', 'user', '--json')]);
  const rows = table.stdout
    .trimEnd()
    .split('\n')
    .map((line) => line.split(/ {2,}/));
  expect(rows[0]).toEqual(['KEY', 'MODE', 'OWNER', 'AGE', 'WAITING', 'LEASE LEFT']);
  expect(rows.map((row) => row.slice(0, 3))).toContainEqual(['stock:42', 'semaphore 1/3', 'pod-7']);
  expect(rows.join()).not.toMatch(UNSAFE);
  expect(json).toMatchObject([
    { key: lock.key, owners: [{ instance: 'pod-7', fence: lock.fence }] },
  ]);

  const [printed] = rows.find(([, mode]) => mode === 'write');
  expect(await run('release', printed)).toMatchObject({
    code: 0,
    stdout: `Released ${printed} from pod-7.\n`,
  });
  expect((await locks.inspect(lock.key)).held).toBe(false);
  expect(await run('release', printed, '--json')).toMatchObject({
    code: 1,
    json: { released: false },
  });
});

test('lists limited subjects, and resets one by what it printed', async () => {
  const { url } = await startRedis();
  const { limiter } = await instance(url);
  const subjects = [...AWKWARD, ['user', '7']];
  for (const subject of subjects) await limiter.consume(LOGIN, subject);
  const listed = await cli(url, 'limited', 'login', '--json');
  expect(sorted(listed.json.map(({ subject }) => subject))).toEqual(sorted(subjects));
  expect(listed.stdout.replaceAll('\n', '')).not.toMatch(UNSAFE);
  const resets = ['["user",7]', formatKey('--json')].map((subject) =>
    cli(url, 'reset', 'login', subject),
  );
  expect((await Promise.all(resets)).map(({ code }) => code)).toEqual([0, 0]);
  expect(sorted((await all(limiter.limited())).map(({ subject }) => subject))).toEqual(
    sorted(AWKWARD.filter((text) => text !== '--json')),
  );
});

test('shows the window, which tells apart two counts of one subject', async () => {
  const { url } = await startRedis();
  const { limiter } = await instance(url);
  for (const window of ['1h', '1d']) await limiter.consume({ ...LOGIN, window }, 'ada');
  const { stdout } = await cli(url, 'limited');
  for (const window of ['1h', '1d']) expect(stdout).toMatch(RegExp(`ada +${window} +limited`));
});

test('never prints a password', async () => {
  const server = await startRedis(['requirepass right'], { password: 'right' });
  const url = `redis://:hunter2@${server.host}:${server.port}`;
  const results = await Promise.all([
    cli(url, 'doctor'),
    cli(url, 'locks'),
    cli(url.replace('hunter2', 'hunter2#x'), 'locks'),
    cli(url, '--help'),
    cli(server.url, 'locks', `--rediss=${url}`),
    cli(server.url, `${server.url}?password=hunter2`),
    cli(server.url, 'release', url),
  ]);
  expect(results.map(({ code }) => code)).toEqual([1, 2, 2, 0, 2, 2, 2]);
  expect(results[6].stderr).toMatch(/put --redis before a server's URL/);
  expect(results[1].stderr).toMatch(/refused the credentials/);
  for (const { stdout, stderr } of results) expect(stdout + stderr).not.toContain('hunter2');
});

describe('doctor', () => {
  test("passes under the manual's ACL rule, says what is weak, and leaves no lock or count", async () => {
    const { host, port, client } = await startRedis();
    const page = readFileSync(new URL('../../docs/deployment.md', import.meta.url), 'utf8');
    await client.acl(
      'SETUSER',
      ...(/^ACL SETUSER ([^`]+)/m.exec(page)[1].trim().split(/\s+/) as [string]),
    );
    const { code, stdout } = await cli(`redis://app:secret@${host}:${port}`, 'doctor');
    expect(stdout).toMatch(/^warn +restart .+\n +Fix: Set appendonly yes/m);
    expect(stdout).toMatch(/^ok +listing /m);
    expect(stdout).not.toMatch(/^fail/m);
    expect(code).toBe(0);
    expect(await client.keys('*doctor*')).toEqual([]);
  });

  test.each([
    [
      ['maxmemory 50mb', 'maxmemory-policy allkeys-lru'],
      1,
      { eviction: 'fail', locks: 'fail', limits: 'ok' },
    ],
    [
      ['maxmemory 50mb', 'maxmemory-policy volatile-lru', 'rename-command WAIT ""'],
      0,
      { eviction: 'warn', failover: 'warn', locks: 'ok' },
    ],
    [['user default on nopass ~* +@all -zadd -scan'], 1, { locks: 'fail', listing: 'warn' }],
  ])('on a server with %j', async (config, code, statuses) => {
    const result = await cli((await startRedis(config)).url, 'doctor', '--json');
    expect(statusesOf(result)).toMatchObject(statuses);
    expect([result.code, result.json.safe]).toEqual([code, code === 0]);
  });
});
