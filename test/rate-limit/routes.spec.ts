import { once } from 'node:events';
import { Agent, get as httpGet } from 'node:http';
import { Controller, Get, Module, Query, Scope, Sse, UseGuards } from '@nestjs/common';
import { APP_GUARD, NestFactory } from '@nestjs/core';
import { Locked, RateLimited, RateLimitGuard, SkipRateLimit } from 'nestjs-interlock';
import { of } from 'rxjs';
import { recordingLogger } from '../support/app.js';
import { onCleanup } from '../support/cleanup.js';
import { startRedis } from '../support/servers.js';
import { as, auth, PLATFORMS, serve, sharedRedis } from './support.js';

const server = sharedRedis();
const window = '1m';
const byRequest = (request) => request.user.id;

describe.each(PLATFORMS)('on %s', (platform) => {
  test('of 1,000 requests at once, 5 pass a limit of 5', async () => {
    @Controller()
    class Routes {
      @Get() @RateLimited({ limit: 5, window }) get() {}
    }
    const { url } = await serve(server, { platform, controllers: [Routes] });
    // More connections at once would overflow the server's backlog, and wait for TCP to retry.
    const agent = new Agent({ keepAlive: true, maxSockets: 250 });
    onCleanup(() => agent.destroy());
    const status = async () =>
      (await once(httpGet(url, { agent }), 'response'))[0].resume().statusCode;
    const statuses = await Promise.all(Array.from({ length: 1000 }, status));
    expect(statuses.filter((code) => code === 200)).toHaveLength(5);
    expect(statuses.filter((code) => code === 429)).toHaveLength(995);
  });

  test("one user's denials cost the address nothing", async () => {
    @Controller()
    @UseGuards(auth)
    class Routes {
      @Get()
      @RateLimited({ limit: 8, window })
      @RateLimited({ limit: 3, window, byRequest })
      get() {}
    }
    const { get, statuses } = await serve(server, { platform, controllers: [Routes] });
    expect(await statuses(10, '/', as('a'))).toEqual([200, 200, 200, ...Array(7).fill(429)]);
    expect((await get('/', as('b'))).status).toBe(200);
    expect(await statuses(3, '/', as('c'))).toEqual([200, 200, 200]);
    expect(await statuses(2, '/', as('d'))).toEqual([200, 429]);
  });

  test('a stream is denied before its headers go out', async () => {
    @Controller()
    class Routes {
      @Sse()
      @RateLimited({ limit: 1, window })
      events() {
        return of({ data: 'x' });
      }
    }
    const { get } = await serve(server, { platform, controllers: [Routes] });
    expect(await get()).toMatchObject({ status: 200, headers: { 'x-ratelimit-remaining': '0' } });
    expect((await get()).status).toBe(429);
  });
});

test('the order of decorators does not change what runs before and after a guard', async () => {
  @Controller()
  class Routes {
    @RateLimited({ limit: 2, window }) @UseGuards(auth) @Get('a') a() {}
    @Get('b') @UseGuards(auth) @RateLimited({ limit: 2, window }) b() {}
    @RateLimited({ limit: 1, window, byRequest }) @UseGuards(auth) @Get('c') c() {}
    @Get('d') @UseGuards(auth) @RateLimited({ limit: 1, window, byRequest }) d() {}
    @Get('e') @UseGuards(auth) @RateLimited({ limit: 1, window, stage: 'after-guards' }) e() {}
  }
  const { statuses } = await serve(server, { controllers: [Routes] });
  for (const path of ['/a', '/b']) expect(await statuses(3, path)).toEqual([403, 403, 429]);
  for (const path of ['/c', '/d', '/e']) {
    expect(await statuses(2, path)).toEqual([403, 403]);
    expect(await statuses(2, path, as('a'))).toEqual([200, 429]);
  }
});

test.each(['APP_GUARD', 'useGlobalGuards'])('an IP limit runs before %s', async (how) => {
  @Controller()
  class Routes {
    @Get() @RateLimited({ limit: 2, window }) get() {}
  }
  const { statuses } = await serve(server, {
    controllers: [Routes],
    providers: how === 'APP_GUARD' ? [{ provide: APP_GUARD, useValue: auth }] : [],
    configure: (app) => how !== 'APP_GUARD' && app.useGlobalGuards(auth),
  });
  expect(await statuses(3)).toEqual([403, 403, 429]);
});

test('naming the guard as well does not count twice', async () => {
  @Controller()
  @UseGuards(RateLimitGuard, auth)
  class Routes {
    @Get()
    @UseGuards(RateLimitGuard)
    @RateLimited({ limit: 2, window })
    @RateLimited({ limit: 2, window, byRequest })
    get() {}
  }
  const providers = [{ provide: APP_GUARD, useClass: RateLimitGuard }];
  const { statuses } = await serve(server, { controllers: [Routes], providers });
  expect(await statuses(3, '/', as('a'))).toEqual([200, 200, 429]);
});

test('global, class and method limits are one decision', async () => {
  @Controller()
  @RateLimited({ limit: 3, window })
  class Routes {
    @Get('a') @RateLimited({ limit: 1, window }) a() {}
    @Get('b') b() {}
  }
  @Controller('other')
  class Other {
    @Get() get() {}
  }
  const options = { rateLimit: { global: [{ limit: 4, window }] } };
  const { statuses } = await serve(server, { options, controllers: [Routes, Other] });
  expect(await statuses(3, '/a')).toEqual([200, 429, 429]);
  expect(await statuses(3, '/b')).toEqual([200, 200, 429]);
  expect(await statuses(2, '/other')).toEqual([200, 429]);
});

test('@SkipRateLimit skips all inherited limits, or the named ones, and not its own', async () => {
  @Controller()
  @RateLimited({ name: 'class', limit: 1, window })
  class Routes {
    @Get('all') @SkipRateLimit() all() {}
    @SkipRateLimit('class') @Get('one') one() {}
    @Get('own') @SkipRateLimit(['class', 'app']) @RateLimited({ limit: 3, window }) own() {}
  }
  @SkipRateLimit()
  @Controller('health')
  class Health {
    @Get() get() {}
  }
  const options = { rateLimit: { global: [{ name: 'app', limit: 2, window }] } };
  const { statuses } = await serve(server, { options, controllers: [Routes, Health] });
  expect(await statuses(3, '/all')).toEqual([200, 200, 200]);
  expect(await statuses(3, '/one')).toEqual([200, 200, 429]);
  expect(await statuses(4, '/own')).toEqual([200, 200, 200, 429]);
  expect(await statuses(3, '/health')).toEqual([200, 200, 200]);
});

test('one name shares a count across routes and with the service, and is paid once', async () => {
  const api = { name: 'api', limit: 3, window };
  @Controller()
  class Routes {
    @Get('a') @RateLimited(api) @RateLimited({ ...api, stage: 'after-guards' }) a() {}
    @Get('b') b() {}
  }
  const options = { rateLimit: { global: [api] } };
  const { statuses, limiter } = await serve(server, { options, controllers: [Routes] });
  expect(await statuses(2, '/a')).toEqual([200, 200]);
  expect(await statuses(2, '/b')).toEqual([200, 429]);
  await limiter.reset(api, '127.0.0.1');
  expect(await statuses(4, '/a')).toEqual([200, 200, 200, 429]);
});

test('unnamed limits stay apart: under @Locked, and in classes of one name', async () => {
  const version = (path) => {
    @Controller(path)
    class Routes {
      @Get('a') @RateLimited({ limit: 1, window }) @Locked('a') async a() {}
      @Get('b') @Locked('b') @RateLimited({ limit: 1, window }) async b() {}
    }
    return Routes;
  };
  const { statuses } = await serve(server, { controllers: [version('v1'), version('v2')] });
  for (const path of ['/v1/a', '/v1/b', '/v2/a', '/v2/b']) {
    expect(await statuses(2, path)).toEqual([200, 429]);
  }
});

test('inherited, request-scoped and self-bound handlers are limited', async () => {
  @RateLimited({ limit: 3, window })
  class Base {
    @Get() @RateLimited({ limit: 2, window }) get() {}
    @Get('b') b() {}
  }
  @Controller({ path: 'scoped', scope: Scope.REQUEST })
  class Scoped extends Base {}
  @Controller('bound')
  class Bound {
    constructor() {
      this.get = this.get.bind(this);
    }
    @Get() @RateLimited({ limit: 1, window, byRequest: () => 'x' }) get() {}
  }
  const { statuses } = await serve(server, { controllers: [Scoped, Bound] });
  expect(await statuses(3, '/scoped')).toEqual([200, 200, 429]);
  expect(await statuses(2, '/scoped/b')).toEqual([200, 429]);
  expect(await statuses(2, '/bound')).toEqual([200, 429]);
});

test('limit, cost and skip may be functions, and a changed limit keeps the count', async () => {
  @Controller()
  class Routes {
    @Get()
    @RateLimited({
      window,
      byRequest: async () => 'everyone',
      limit: async (request) => Number(request.query.limit),
      cost: (request) => Number(request.query.cost ?? 1),
      skip: async (request, context) => context.getType() === 'http' && 'skip' in request.query,
    })
    get() {}
  }
  const { get, statuses } = await serve(server, { controllers: [Routes] });
  expect(await statuses(2, '/?limit=3&cost=2')).toEqual([200, 429]);
  expect(await statuses(3, '/?limit=4')).toEqual([200, 200, 429]);
  expect(await statuses(1, '/?skip')).toEqual([200]);
  expect(await statuses(1, '/?limit=0')).toEqual([429]);
  for (const query of ['limit=x', 'limit=9&cost=-1']) {
    expect((await get(`/?${query}`)).status).toBe(500);
  }
});

test.each([
  ['throws', () => JSON.parse('{'), 500],
  ['rejects', () => Promise.reject(new Error('no')), 500],
  ['gives nothing', () => undefined, 400],
  ['gives an empty string', () => '', 400],
  ['gives an empty list', async () => [], 400],
  ['gives an object', () => ({}), 400],
])('a key function that %s lets nothing through', async (_, key: any, status) => {
  let calls = 0;
  const limit = { limit: 9, window, onUnavailable: 'allow' } as const;
  @Controller()
  class Routes {
    @Get('a') @RateLimited({ ...limit, byRequest: key }) a() {
      calls++;
    }
    @Get('b') @RateLimited({ ...limit, by: key }) async b() {
      calls++;
    }
  }
  const { get } = await serve(server, { controllers: [Routes] });
  expect([(await get('/a')).status, (await get('/b')).status, calls]).toEqual([status, status, 0]);
});

test("a limit on a route's arguments sends headers and refunds the earlier stages", async () => {
  @Controller()
  class Routes {
    @Get()
    @RateLimited({ limit: 3, window })
    @RateLimited({ limit: 1, window, by: (to) => to })
    send(@Query('to') to: string) {
      return to;
    }
  }
  const { get, statuses } = await serve(server, { controllers: [Routes] });
  expect(await get('/?to=a')).toMatchObject({ text: 'a', headers: { 'x-ratelimit-limit': '1' } });
  expect(await statuses(4, '/?to=a')).toEqual([429, 429, 429, 429]);
  for (const to of 'bc') expect((await get(`/?to=${to}`)).status).toBe(200);
  expect((await get('/?to=d')).status).toBe(429);
});

test('two apps in one process keep their own limits and servers', async () => {
  @Controller()
  class Routes {
    @Get() @RateLimited({ limit: 2, window, byRequest: () => 'x' }) get() {}
  }
  const options = { rateLimit: { global: [{ limit: 1, window }] } };
  const first = await serve(server, { options, controllers: [Routes] });
  const second = await serve(await startRedis(), { controllers: [Routes] });
  expect(await first.statuses(2)).toEqual([200, 429]);
  expect(await second.statuses(3)).toEqual([200, 200, 429]);
});

test('with no module, a limited route fails and names the fix', async () => {
  @Controller()
  class Routes {
    @Get() @RateLimited({ limit: 2, window }) get() {}
  }
  @Module({ controllers: [Routes] })
  class Bare {}
  const app = await NestFactory.create(Bare, { logger: recordingLogger() });
  onCleanup(() => app.close());
  const errors = [];
  app.useGlobalFilters({
    catch(error, host) {
      errors.push(error.message);
      host.switchToHttp().getResponse().sendStatus(500);
    },
  });
  await app.listen(0, '127.0.0.1');
  expect((await fetch(await app.getUrl())).status).toBe(500);
  expect(errors).toEqual([expect.stringMatching(/Routes.get.*InterlockModule.forRoot/)]);
});
