import { VersioningType } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { ExpressAdapter } from '@nestjs/platform-express';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { InterlockEvents } from 'nestjs-interlock';
import { InterlockDashboardModule } from 'nestjs-interlock/dashboard';
import { map } from 'rxjs';
import { rootModule } from '../support/app.js';
import { onCleanup } from '../support/cleanup.js';
import { startRedis } from '../support/servers.js';
import { startDashboard } from './dashboard.js';
import { LOGIN } from './support.js';

let server;
beforeAll(async () => void (server = await startRedis()));
beforeEach(() => server.client.flushall());

const cookie = 'admin=yes';
const get = (url, headers = {}) => fetch(url, { headers: { cookie, ...headers } });
const post = (url, body, headers = {}) =>
  fetch(url, {
    method: 'POST',
    headers: { cookie, 'content-type': 'application/json', ...headers },
    body: JSON.stringify(body),
  });

class NoGuard {}

test.each([
  undefined,
  {},
  { guards: [] },
  { guards: [undefined] },
  { guards: [() => true] },
  { guards: [{}] },
  { guards: [NoGuard] },
  {
    guards: [
      class {
        canActivate() {
          return false;
        }
      },
    ],
  },
])('it does not boot with the options %j', async (options) => {
  const boot = async () => {
    const imports = [InterlockDashboardModule.forRoot(options as never)];
    const app = await NestFactory.create(rootModule({ redis: server.url }, { imports }), {
      logger: false,
      abortOnError: false,
    });
    onCleanup(() => app.close());
    await app.init();
  };
  await expect(boot()).rejects.toThrow(/"guards" must be/);
});

describe.each([
  ['Express', ExpressAdapter],
  ['Fastify', FastifyAdapter],
])('on %s', (_, Adapter) => {
  const start = (dashboard = {}, options = {}, configure?) =>
    startDashboard({ redis: server.url, ...options }, dashboard, {
      adapter: new Adapter(),
      configure,
    });

  test('every route is behind the guards, and nothing changes without actions', async () => {
    const { url, locks } = await start();
    await locks.acquire('k');
    for (const path of [
      '',
      '/',
      ...['locks', 'limited', 'abandoned', 'scripts', 'activity'].map((name) => `/api/${name}`),
    ]) {
      expect((await fetch(`${url}/interlock${path}`)).status).toBe(403);
      expect((await get(`${url}/interlock${path}`)).status).toBe(200);
    }
    expect((await get(`${url}/interlock/api/constructor`)).status).toBe(404);
    expect((await get(`${url}/interlock/other`)).status).toBe(404);
    expect((await post(`${url}/interlock/api/release`, { key: 'k' })).status).toBe(403);
    expect((await locks.inspect('k')).held).toBe(true);
  });

  test("an action needs the guards, JSON and the page's origin, whatever CORS allows", async () => {
    const cors = (app) => app.enableCors({ origin: true, credentials: true });
    const { url, locks, actionsLogged } = await start({ actions: true }, {}, cors);
    const { fence } = await locks.acquire('k\n');
    const release = async (headers, body = {}) =>
      (await post(`${url}/interlock/api/release`, { key: 'k\n', ...body }, headers)).status;
    for (const headers of [
      { cookie: '' },
      { origin: 'http://other.example', 'x-forwarded-host': 'other.example' },
      { origin: 'http://127.0.0.1:1' },
      { origin: 'null' },
      { 'sec-fetch-site': 'same-site' },
    ]) {
      expect(await release(headers)).toBe(403);
    }
    expect(
      (await get(`${url}/interlock/api/locks`, { origin: 'http://other.example' })).status,
    ).toBe(403);
    expect(await release({ 'content-type': 'text/plain' })).toBe(415);
    expect(await release({}, { key: { a: 1 } })).toBe(400);
    expect(await release({}, { fence: fence - 1 })).toBe(409);
    expect((await locks.inspect('k\n')).held).toBe(true);

    expect(await release({ origin: url }, { fence })).toBe(200);
    expect((await locks.inspect('k\n')).held).toBe(false);
    expect(actionsLogged()).toEqual([
      expect.stringContaining('was left alone'),
      'warn: ada@example.com at 127.0.0.1 asked to release the lock "k\\n": done.',
    ]);
  });

  test('it works under a global prefix, versions, interceptors and limits', async () => {
    const rateLimit = { global: [{ limit: 1, window: '1h' }] };
    const { url, limiter } = await start({ path: 'ops/locks' }, { rateLimit }, (app) => {
      app.setGlobalPrefix('api');
      app.enableVersioning({ type: VersioningType.URI, defaultVersion: '1' });
      app.useGlobalInterceptors({
        intercept: (_, next) => next.handle().pipe(map((data) => ({ data }))),
      });
    });
    await limiter.consume(LOGIN, 'ada');
    const page = await get(`${url}/api/ops/locks`);
    expect(await page.text()).toMatch(/^<!doctype html>/);
    expect(page.headers.get('content-security-policy')).toMatch(
      /default-src 'none'.*frame-ancestors 'none'/,
    );
    expect(await (await get(`${url}/api/ops/locks/api/limited`)).json()).toMatchObject({
      items: [{ subject: 'ada' }],
    });
  });

  test('an action works in an app without a body parser', async () => {
    const imports = [
      InterlockDashboardModule.forRoot({ guards: [{ canActivate: () => true }], actions: true }),
    ];
    const app = await NestFactory.create(
      rootModule({ redis: server.url }, { imports }),
      new Adapter(),
      { logger: false, bodyParser: false },
    );
    onCleanup(() => app.close());
    await app.listen(0, '127.0.0.1');
    const response = await post(`${await app.getUrl()}/interlock/api/reset`, {
      name: 'a',
      subject: 'b',
    });
    expect(await response.json()).toEqual({ found: false });
  });
});

test('no event is built for the chart until someone looks', async () => {
  const { app, url } = await startDashboard({ redis: server.url });
  expect(app.get(InterlockEvents).observed).toBe(false);
  await get(`${url}/interlock/api/activity`);
  expect(app.get(InterlockEvents).observed).toBe(true);
});
