import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { connect } from 'node:net';
import { promisify } from 'node:util';
import { spawnSample } from '../../scripts/sample-instance.js';
import { onCleanup } from '../support/cleanup.js';
import { startRedis } from '../support/servers.js';
import { failureOf, until } from '../support/waiting.js';
import { buildSample, clientOf, ROOT, tally, times } from './support.js';

buildSample();

async function npmStart(env) {
  // Detached, it leads a process group, as it does in a terminal.
  const run = spawnSample('npm', ['start'], { cwd: ROOT, env, detached: true });
  onCleanup(() => {
    const { exitCode, signalCode, pid } = run.child;
    if (exitCode === null && signalCode === null) process.kill(-pid, 'SIGKILL');
  });
  return Object.assign(run, clientOf(await run.ready));
}

async function isListening(url) {
  const socket = connect(Number(new URL(url).port), '127.0.0.1');
  return once(socket, 'connect').then(
    () => !!socket.destroy(),
    () => false,
  );
}

describe('npm start', () => {
  test('sells 100 items to 150 buyers, and on Ctrl-C finishes a payment and stops its Redis', async () => {
    const run = await npmStart({ REDIS_URL: '', STAND_IN_PAYMENT_MS: '500' });
    const answers = await times(150, (i) => run.buy('demo', `buyer-${i}`));
    expect(tally(answers)).toEqual({ 201: 100, 410: 50 });
    const [redisUrl] = /redis:\/\/[\d.]+:\d+/.exec(run.log);
    expect(await isListening(redisUrl)).toBe(true);

    const paying = run.pay('demo', answers.find(({ status }) => status === 201).body);
    await until(() => run.log.includes('Authorizing'));
    process.kill(-run.child.pid, 'SIGINT');
    expect((await paying).body.status).toBe('paid');
    await run.exited;
    expect(await isListening(redisUrl)).toBe(false);
    expect(run.log).not.toMatch(/ERROR|WARN/);
  });

  test('uses REDIS_URL, and on SIGTERM leaves that server running', async () => {
    const redis = await startRedis();
    const run = await npmStart({ REDIS_URL: redis.url });
    run.child.kill('SIGTERM');
    await run.exited;
    expect(await isListening(run.url)).toBe(false);
    expect(await redis.client.hget('sale:{demo}', 'stock')).toBe('100');
  });
});

describe('npm run demo', () => {
  const demo = (env = {}) =>
    promisify(execFile)('npm', ['run', 'demo', '--', '--buyers', '200', '--stock', '100'], {
      cwd: ROOT,
      env: { ...process.env, ...env },
    });

  test('shows that only the unprotected strategy oversells', async () => {
    const { stdout } = await demo();
    const rows = Array.from(stdout.matchAll(/^(\w+) +200 +(\d+) +(\d+) /gm));
    const sold = Object.fromEntries(rows.map(([, strategy, count]) => [strategy, Number(count)]));
    expect(sold).toMatchObject({ lock: 100, script: 100 });
    expect(sold.watch).toBeLessThanOrEqual(100);
    expect(sold.unprotected).toBeGreaterThan(100);
    expect(stdout).toMatch(/script +#+ 200\/200/);
  }, 60_000);

  test('fails when a protected strategy oversells', async () => {
    const fault = new URL('programs/bypass-the-lock.js', import.meta.url);
    const { code, stderr } = await failureOf(demo({ NODE_OPTIONS: `--import=${fault.href}` }));
    expect(code).toBe(1);
    expect(stderr).toMatch(/FAILED: "lock" sold \d+ of 100/);
  }, 60_000);
});
