import { once } from 'node:events';
import { createServer } from 'node:http';
import { BullModule, getQueueToken } from '@nestjs/bullmq';
import { SyncWorker } from '../../recipes/generated/sync.worker.js';
import { atOnce } from '../../recipes/support.js';
import { startApp } from '../../support/app.js';
import { onCleanup } from '../../support/cleanup.js';
import { connectTo, startRedis } from '../../support/servers.js';
import { until } from '../../support/waiting.js';

/** Runs jobs on two workers until all have succeeded. `answer` gets each call's response and number. */
async function sync(jobs, answer) {
  const vendor = { arrivals: [], inFlight: 0, mostInFlight: 0 };
  const http = createServer((_, response) => {
    vendor.mostInFlight = Math.max(vendor.mostInFlight, ++vendor.inFlight);
    response.on('close', () => vendor.inFlight--);
    answer(response, vendor.arrivals.push(performance.now()));
  });
  await once(http.listen(0, '127.0.0.1'), 'listening');
  onCleanup(() => (http.close(), http.closeAllConnections()));
  const data = { url: `http://127.0.0.1:${(http.address() as any).port}` };

  const server = await startRedis();
  const [app] = await atOnce(2, () => {
    const connection = connectTo(server, { maxRetriesPerRequest: null });
    const imports = [BullModule.registerQueue({ name: 'sync', connection })];
    return startApp({ redis: server.url }, { imports, providers: [SyncWorker] });
  });
  const queue = app.get(getQueueToken('sync'));
  const startedAt = performance.now();
  await queue.addBulk(
    Array.from({ length: jobs }, () => ({ name: 'sync', data, opts: { attempts: 20 } })),
  );
  await until(async () => (await queue.getCompletedCount()) === jobs, 40_000);
  const results = (await queue.getCompleted()).map(({ returnvalue }) => returnvalue);
  // Load can only delay a call, so this holds on any machine: call 11 needs a second, call 21 two.
  const early = vendor.arrivals.filter((at, i) => at - startedAt < Math.floor(i / 10) * 1000);
  return { ...vendor, results, early };
}

test('two workers keep to 10 calls a second and 4 at a time', async () => {
  // A call takes long enough to overlap others, and is short enough for the rate to be what binds.
  const run = await sync(45, (response) => setTimeout(() => response.end('done'), 150));
  expect([run.arrivals.length, run.mostInFlight, run.early]).toEqual([45, 4, []]);
});

test('a call that the vendor refuses is retried, within the same limits', async () => {
  const run = await sync(10, (response, number) =>
    number <= 15 ? response.writeHead(503).end('busy') : response.end('done'),
  );
  expect([run.results, run.arrivals.length, run.early]).toEqual([Array(10).fill('done'), 25, []]);
});

test('calls that hang give their permits back', async () => {
  const run = await sync(8, (response, number) => {
    if (number > 4) response.end('done');
    else if (number > 2) response.write('half');
  });
  expect([run.results, run.arrivals.length]).toEqual([Array(8).fill('done'), 12]);
});
