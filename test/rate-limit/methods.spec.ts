import { Controller, Get, Injectable, Scope } from '@nestjs/common';
import { RateLimited, RateLimitedError, RateLimitService, SkipRateLimit } from 'nestjs-interlock';
import { firstValueFrom, Observable, of, timeout } from 'rxjs';
import { startApp } from '../support/app.js';
import { sharedRedis } from './support.js';

const server = sharedRedis();
const base = { limit: 2, window: '1m' };
const boot = (metadata, options = {}) => startApp({ redis: server.url, ...options }, metadata);
const instanceOf = async (type) => (await boot({ providers: [type] })).resolve(type);

/** The results of calls in a row, with 'denied' and 'failed' for errors. */
async function outcomes(...calls) {
  const seen = [];
  const name = (error) => (error instanceof RateLimitedError ? 'denied' : 'failed');
  for (const call of calls) seen.push(await call().catch(name));
  return seen;
}

test("a provider's method is limited by its arguments, or for all calls together", async () => {
  @Injectable({ scope: Scope.TRANSIENT })
  class Vendors {
    @RateLimited({ limit: 3, window: '1m' })
    @RateLimited({ limit: 1, window: '1m', by: (vendor) => vendor })
    async sync(vendor: string) {
      return vendor;
    }
  }
  const vendors = await instanceOf(Vendors);
  const calls = 'aaabcd'.split('').map((vendor) => () => vendors.sync(vendor));
  expect(await outcomes(...calls)).toEqual(['a', 'denied', 'denied', 'b', 'c', 'denied']);
});

test('functions get the arguments, and a string from by is one part', async () => {
  @Injectable()
  class Mail {
    @RateLimited({ ...base, by: (to) => to, cost: (_, n) => n, skip: (to) => to === 'root' })
    async send(to: string | string[], n: number) {
      return n;
    }
  }
  const mail = await instanceOf(Mail);
  const calls = [
    ['a:b', 2],
    [['a', 'b'], 2],
    ['a:b', 1],
    ['root', 9],
  ];
  const seen = await outcomes(...calls.map((args) => () => mail.send(...args)));
  expect(seen).toEqual([2, 2, 'denied', 9]);
});

test('with wait, calls queue instead of failing', async () => {
  @Injectable()
  class Vendors {
    @RateLimited({ limit: 1, window: 30, wait: '20s' })
    async sync() {
      return performance.now();
    }
  }
  const vendors = await instanceOf(Vendors);
  const started = performance.now();
  const times = await Promise.all([1, 2, 3, 4].map(() => vendors.sync()));
  expect(times[3] - started).toBeGreaterThanOrEqual(90);
});

test('count follows the error or the result', async () => {
  @Injectable()
  class Logins {
    @RateLimited({ ...base, count: 'failures' })
    async check(good) {
      if (!good) throw new Error('no');
      return good;
    }
    @RateLimited({ limit: 1, window: '1m', count: 'successes', isFailure: ({ result }) => !result })
    async find(found) {
      return found;
    }
  }
  const logins = await instanceOf(Logins);
  const checks = [1, 1, 1, 0, 0, 1].map((good) => () => logins.check(good));
  expect(await outcomes(...checks)).toEqual([1, 1, 1, 'failed', 'failed', 'denied']);
  const finds = [0, 0, 1, 1].map((found) => () => logins.find(found));
  expect(await outcomes(...finds)).toEqual([0, 0, 1, 'denied']);
});

test('each subscription to an Observable is a call', async () => {
  @Injectable()
  class Feed {
    @RateLimited(base)
    read(): Observable<number> {
      return of(1);
    }
  }
  const stream = (await instanceOf(Feed)).read();
  const read = () => firstValueFrom(stream);
  expect(await outcomes(read, read, read)).toEqual([1, 1, 'denied']);
});

test('with no module, a call fails and names the fix', async () => {
  class Plain {
    @RateLimited(base) async run() {}
  }
  await expect(new Plain().run()).rejects.toThrow(/Plain.run.*InterlockModule.forRoot/);
});

describe('the boot fails', () => {
  test.each([
    [{ window: 0 }, '"window"'],
    [{ window: 'soon' }, '"window"'],
    [{ limit: -1 }, '"limit"'],
    [{ limit: 1.5 }, '"limit"'],
    [{ limit: undefined }, '"limit"'],
    [{ algorithm: 'leaky' }, '"algorithm"'],
    [{ burst: 3 }, '"burst"'],
    [{ count: 'some' }, '"count"'],
    [{ isFailure: () => true }, '"count"'],
    [{ stage: 'late' }, '"stage"'],
    [{ name: '' }, '"name"'],
    [{ skip: 'yes' }, '"skip"'],
    [{ byRequest: undefined }, '"byRequest"'],
    [{ by: () => 1, byRequest: () => 1 }, 'not both'],
    [{ ttl: 5 }, 'unknown option "ttl"'],
  ])('for %j on a route, a provider, a class or the app', async (bad, cause) => {
    const options: any = { ...base, ...bad };
    @Controller()
    class Route {
      @Get() @RateLimited(options) get() {}
    }
    @Injectable()
    class Provider {
      @RateLimited(options) async run() {}
    }
    @Controller()
    @RateLimited(options)
    class Whole {
      @Get() get() {}
    }
    const named = (where) => new RegExp(`${where}: .*${cause}`);
    await expect(boot({ controllers: [Route] })).rejects.toThrow(named('Route.get'));
    await expect(boot({ providers: [Provider] })).rejects.toThrow(named('Provider.run'));
    await expect(boot({ controllers: [Whole] })).rejects.toThrow(named('Whole'));
    const global = boot({}, { rateLimit: { global: [options] } });
    await expect(global).rejects.toThrow(named(String.raw`global\[0\]`));
  });

  test('for a limit that could never apply, or a bad section', async () => {
    class NoRequest {
      @RateLimited({ ...base, byRequest: () => 1 }) async run() {}
    }
    @RateLimited(base)
    class NoHandlers {}
    @Controller()
    class BadSkip {
      @Get() @SkipRateLimit({ default: true } as any) get() {}
    }
    const made = { provide: 'made', useFactory: () => new NoHandlers() };
    await expect(boot({ providers: [NoRequest] })).rejects.toThrow(/NoRequest.run: .*Use "by"/);
    await expect(boot({ providers: [made] })).rejects.toThrow(/NoHandlers: .*on its methods/);
    await expect(boot({ controllers: [BadSkip] })).rejects.toThrow(/BadSkip.get: "name"/);
    for (const rateLimit of [{ headers: true }, { global: base }, { limit: 1 }]) {
      await expect(boot({}, { rateLimit })).rejects.toThrow(Object.keys(rateLimit)[0]);
    }
  });
});

test('a caller that unsubscribes while it waits leaves the line', async () => {
  @Injectable()
  class Vendor {
    @RateLimited({ name: 'vendor', limit: 1, window: '1h', wait: Infinity })
    call(): Observable<number> {
      return of(1);
    }
  }
  const app = await boot({ providers: [Vendor] });
  const [vendor, limiter] = [app.get(Vendor), app.get(RateLimitService)];
  const policy = { name: 'vendor', limit: 1, window: '1h' };
  await firstValueFrom(vendor.call());
  const gone = vendor.call().subscribe();
  await limiter.peek(policy, 'other');
  gone.unsubscribe();
  await server.client.flushall();
  expect(await firstValueFrom(vendor.call().pipe(timeout(5000)))).toBe(1);
});
