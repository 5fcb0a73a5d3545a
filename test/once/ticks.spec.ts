import { Injectable } from '@nestjs/common';
import { Cron, Interval, ScheduleModule, SchedulerRegistry } from '@nestjs/schedule';
import { InterlockEvents, Locked, OncePerTick } from 'nestjs-interlock';
import { recordingLogger, startApp } from '../support/app.js';
import { startProcess } from '../support/processes.js';
import { startProxy, startRedis } from '../support/servers.js';
import { failureOf, gate, until } from '../support/waiting.js';

let redis;
beforeAll(async () => (redis = await startRedis()));

/** An app whose one job does `work`, and the reasons for which it has skipped ticks. */
async function schedule(work, options, { url = redis.url, time = '* * * * * *' as any } = {}) {
  @Injectable()
  class Job {
    @OncePerTick(options)
    @Cron(time)
    async run() {
      await work();
    }
  }
  const setup = { imports: [ScheduleModule.forRoot()], providers: [Job] };
  const app = await startApp({ redis: url }, setup);
  const skips = [];
  app.get(InterlockEvents).on('once.skipped', ({ reason }) => skips.push(reason));
  return { skips, job: app.get(Job) };
}

test('three processes whose clocks are 5 s apart run each tick of an instant job once', async () => {
  const program = new URL('programs/ticker.ts', import.meta.url);
  const instances = await Promise.all(
    [5000, 0, -5000].map((skew) =>
      startProcess(program, { REDIS_URL: redis.url, SKEW_MS: String(skew) }),
    ),
  );
  const all = (type) =>
    instances.flatMap(({ messages }) => messages.filter((m) => m.type === type));
  const skippedBy = ({ messages }) => messages.filter(({ type }) => type === 'skipped').length;
  // From the sixth second on, the slower two fire only ticks that have been run.
  await until(() => instances.slice(1).every((instance) => skippedBy(instance) >= 2), 25_000);
  await until(() => all('job').length === all('ran').length);
  const ran = all('ran').map(({ key }) => key);
  const fired = new Set([...ran, ...all('skipped').map(({ key }) => key)]);
  expect([new Set(ran), ran.length]).toEqual([fired, fired.size]);
  expect(ran.length).toBeGreaterThanOrEqual(10);
}, 40_000);

test('a tick is skipped while an earlier one runs, unless they may overlap', async () => {
  const release = gate();
  const starts = { apart: 0, together: 0 };
  const [apart] = await Promise.all([
    schedule(() => (starts.apart++, release), { name: 'apart' }),
    schedule(() => (starts.together++, release), { name: 'together', overlap: true }),
  ]);
  await until(() => apart.skips.includes('overlap') && starts.together >= 2);
  expect(starts.apart).toBe(1);
  release.open();
  await until(() => starts.apart === 2);
});

test('a tick whose job throws is used up, also at a single date', async () => {
  let starts = 0;
  const fail = () => Promise.reject(new Error(`Run ${++starts}`));
  const yearly = { time: '0 0 1 1 *' };
  const [a, b] = [
    await schedule(fail, { name: 'f' }, yearly),
    await schedule(fail, { name: 'f' }, yearly),
  ];
  expect((await failureOf(a.job.run())).message).toBe('Run 1');
  await b.job.run();
  expect([starts, b.skips]).toEqual([1, ['taken']]);

  const time = new Date(Date.now() + 1500);
  const apps = await Promise.all([1, 2].map(() => schedule(fail, { name: 'date' }, { time })));
  await until(() => apps.some(({ skips }) => skips.length > 0) && starts > 1);
  expect(starts).toBe(2);
});

test('a dead run keeps later ticks out for one lease', async () => {
  const proxy = await startProxy(redis);
  const [started, ran] = [gate(), gate()];
  const options = { name: 'dead', lease: 600 };
  await schedule(() => (started.open(), ran), options, { url: proxy.url });
  await started;
  proxy.refuse();
  await schedule(ran.open, options);
  await ran;
  expect(await redis.client.zcard('interlock:expiries:runs')).toBeGreaterThan(0);
});

test('ticks in an outage log one warning, and a job that throws is still logged', async () => {
  const proxy = await startProxy(redis);
  @Injectable()
  class Jobs {
    @Cron('0 0 1 1 *', { name: 'tick' }) @OncePerTick() async tick() {}
    @Cron('0 0 1 1 *', { name: 'locked' }) @Locked('job') async locked() {}
    @Cron('0 0 1 1 *', { name: 'broken' }) async broken() {
      throw new Error('A bug');
    }
  }
  const logger = recordingLogger();
  const setup = { imports: [ScheduleModule.forRoot()], providers: [Jobs], logger };
  const app = await startApp({ redis: proxy.url, timeout: 300 }, setup);
  proxy.refuse();
  const jobs = [...app.get(SchedulerRegistry).getCronJobs().values()];
  for (const job of jobs) job.waitForCompletion = true;
  for (const job of [...jobs, ...jobs]) await job.fireOnTick();
  const count = (text) => logger.lines.filter((line) => line.includes(text)).length;
  expect(['Repeats are not logged', 'RedisUnavailableError', 'A bug'].map(count)).toEqual([
    1, 0, 2,
  ]);
  expect((await failureOf(app.get(Jobs).tick())).code).toBe('REDIS_UNAVAILABLE');
});

test('on anything but a @Cron method it fails the boot', async () => {
  @Injectable()
  class Poller {
    @Interval(1000) @OncePerTick() async poll() {}
  }
  const error = await failureOf(startApp({ redis: redis.url }, { providers: [Poller] }));
  expect(error.message).toBe('Poller.poll: @OncePerTick works only with @Cron.');
});
