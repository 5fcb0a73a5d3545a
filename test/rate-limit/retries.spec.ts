import { Controller, Get, UseInterceptors } from '@nestjs/common';
import { RateLimited } from 'nestjs-interlock';
import { retry } from 'rxjs';
import { serve, sharedRedis } from './support.js';

const server = sharedRedis();
const vendor = { name: 'vendor', limit: 2, window: '1m' };
const client = { name: 'client', limit: 10, window: '1m' };

describe.each(['globally', 'on the method'])('under an interceptor that retries, %s', (where) => {
  async function start(handle, delay = async () => {}) {
    const retrying = { intercept: (_, next) => next.handle().pipe(retry({ count: 3, delay })) };
    @Controller()
    class Routes {
      @Get()
      @UseInterceptors(...(where === 'globally' ? [] : [retrying]))
      @RateLimited(client)
      @RateLimited({ ...vendor, by: () => 'a' })
      async get() {
        handle();
      }
    }
    const configure = (app) => where === 'globally' && app.useGlobalInterceptors(retrying);
    const served = await serve(server, { controllers: [Routes], configure });
    const left = async () => (await served.limiter.peek(client, '127.0.0.1')).remaining;
    return { ...served, left };
  }

  test('a denial stays a denial, and costs nothing', async () => {
    const { statuses, left } = await start(() => {});
    expect(await statuses(4)).toEqual([200, 200, 429, 429]);
    expect(await left()).toBe(8);
  });

  test('each run of the method is charged', async () => {
    let runs = 0;
    const { statuses, left } = await start(() => JSON.parse(`{${++runs}`));
    expect(await statuses(1)).toEqual([429]);
    expect([runs, await left()]).toEqual([2, 9]);
  });

  test('a retry that passes pays again what its denial had refunded', async () => {
    const { statuses, left, limiter } = await start(
      () => {},
      () => limiter.reset(vendor, 'a'),
    );
    expect(await statuses(3)).toEqual([200, 200, 200]);
    expect(await left()).toBe(7);
  });
});
