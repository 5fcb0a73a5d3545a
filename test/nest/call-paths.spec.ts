import { Session } from 'node:inspector/promises';
import { Controller, Get } from '@nestjs/common';
import { Locked, RateLimited } from 'nestjs-interlock';
import { serve, sharedRedis } from '../rate-limit/support.js';
import { onCleanup } from '../support/cleanup.js';

const server = sharedRedis();
const CALLS = 100;

/** The files of `lib/`, outside `redis/`, in which V8 sees a function run for every call. */
async function filesRunBy(call) {
  const session = new Session();
  session.connect();
  onCleanup(() => session.disconnect());
  await session.post('Profiler.enable');
  await session.post('Profiler.startPreciseCoverage', { callCount: true });
  onCleanup(() => session.post('Profiler.stopPreciseCoverage'));
  // Timers and connections run in the background, but not once for every call.
  for (let i = 0; i < CALLS; i++) await call();
  const { result } = await session.post('Profiler.takePreciseCoverage');
  const files = result
    .filter(({ url }) => url.includes(`${process.cwd()}/lib/`) && !url.includes('/lib/redis/'))
    .filter(({ functions }) => functions.some(({ ranges }) => ranges[0].count >= CALLS))
    .map(({ url }) => url.split('/lib/').at(-1));
  return [...new Set(files)];
}

@Controller()
class Routes {
  @Get()
  @RateLimited({ limit: 1000, window: '1m' })
  @RateLimited({ limit: 1000, window: '1m', byRequest: (request) => request.path })
  get() {}

  @Locked('stock', { by: (sku) => sku })
  async reserve(_sku: string) {}
}

test.each([
  ['a @Locked call', ({ app }) => app.get(Routes).reserve('a'), 'lock/locker.ts'],
  ['a limited route', ({ get }) => get(), 'rate-limit/limiter.ts'],
])('a reader can follow %s through 12 files', async (_, call, file) => {
  const served = await serve(server, { controllers: [Routes] });
  const files = await filesRunBy(() => call(served));
  expect(files).toContain(file);
  expect(files.length > 12 ? files : []).toEqual([]);
});
