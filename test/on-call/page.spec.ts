import { defineScript, ScriptService } from 'nestjs-interlock';
import { describeInBrowser, startBrowser } from '../support/browser.js';
import { startRedis } from '../support/servers.js';
import { until } from '../support/waiting.js';
import { startDashboard } from './dashboard.js';
import { abandon, all, AWKWARD, instance, LOGIN } from './support.js';

describeInBrowser('the dashboard', () => {
  const [markup, control] = AWKWARD;
  const problems = [];
  let server, own, other, page;
  const shows = (selector, text) => page.locator(selector, { hasText: text }).first().waitFor();
  const press = (name, within) =>
    page.locator(within).getByRole('button', { name, exact: true }).click();

  beforeAll(async () => {
    server = await startRedis();
    const configure = (app) => app.setGlobalPrefix('api');
    const options = { redis: server.url, instance: 'web-1', timeout: 1000, scripting: { slow: 1 } };
    own = await startDashboard(options, { actions: true }, { configure });
    other = await instance(server.url, { instance: '<i>worker' });
    await other.locks.acquire(['user', markup]);
    for (const window of ['1h', '1d'])
      await other.limiter.block({ ...LOGIN, window }, control, '1h');
    const lua = 'for _ = 1, 5e6 do end';
    await own.app.get(ScriptService).run(defineScript({ name: 'recount', lua }));
    const [browser] = await Promise.all([
      startBrowser(),
      abandon(server.url, ['charge', 7], own.once),
    ]);
    // Nest has one logger for all apps, and each new app replaces it.
    own.app.useLogger(own.logger);
    page = await browser.newPage();
    await page.context().addCookies([{ name: 'admin', value: 'yes', url: own.url }]);
    page.on('pageerror', (error) => problems.push(error.message));
    page.on('console', (line) => /Security Policy/.test(line.text()) && problems.push(line.text()));
    page.on(
      'request',
      (request) => request.url().startsWith('http://127.0.0.1:') || problems.push(request.url()),
    );
    await page.goto(`${own.url}/api/interlock`);
  }, 60_000);
  afterEach(() => expect(problems).toEqual([]));

  test("shows locks, subjects, runs and scripts, and users' text stays text", async () => {
    await shows('#locks tr', `user:${markup}<i>worker`);
    await shows('#limited tr', /\\u001b.*\\u202eline"login1hBlocked/);
    await shows('#limited tr', 'login1dBlocked');
    await shows('#abandoned tr', 'charge:7');
    await shows('#scripts tr:has(.warn)', 'recount');
    expect(await page.locator('main img, main b, main i').count()).toBe(0);
  });

  test("charts this instance's grants, waits and denials", async () => {
    await shows('#activity .scope', 'This instance only: web-1');
    await own.locks.withLock('own', () => {});
    await own.locks.tryAcquire(['user', markup], { wait: 200 });
    await Promise.all([1, 2, 3].map(() => own.limiter.consume(LOGIN, control)));
    await other.locks.withLock('other', () => {});
    await shows('#grants .peak', /^peak 1$/);
    await shows('#waits .peak', /^peak 1$/);
    await shows('#denials .peak', /^peak [23]$/);
  });

  test('fits a phone, even with the longest key', async () => {
    const long = await other.locks.acquire('x'.repeat(8000));
    await page.setViewportSize({ width: 340, height: 700 });
    await page.reload();
    await shows('#locks tr', 'xxxx');
    expect(await page.evaluate('document.documentElement.scrollWidth')).toBe(340);
    await page.setViewportSize({ width: 1280, height: 800 });
    await long.release();
  });

  test('shows more on request, and searches all of Redis', async () => {
    await Promise.all(Array.from({ length: 30 }, (_, i) => other.locks.acquire(['stock', i])));
    await page.getByLabel('Search').fill('stock');
    await shows('#locks .count', /^30$/);
    await shows('#limited .status', 'Nothing matches.');
    expect(await page.locator('#locks tbody tr').count()).toBe(10);
    await press('Show more', '#locks');
    await page.locator('#locks tbody tr').nth(29).waitFor();
    await page.getByLabel('Search').fill('');
  });

  test('releases, resets and forgets, but only after a confirmation', async () => {
    await press('Release', '#locks tr:has-text("Zoë")');
    await shows('dialog', markup);
    await press('Cancel', 'dialog');
    for (const [verb, row, done] of [
      ['Release', '#locks tr:has-text("Zoë")', 'The lock was released.'],
      ['Reset', '#limited tr:has-text("login1d")', 'The subject was reset.'],
      ['Forget', '#abandoned', 'The run was forgotten.'],
    ]) {
      await press(verb, row);
      await press(verb, 'dialog');
      await shows('#toast', done);
    }
    expect(own.actionsLogged()).toHaveLength(3);
    expect((await own.locks.inspect(['user', markup])).held).toBe(false);
    expect([await all(own.limiter.limited()), await all(own.once.abandoned())]).toEqual([[], []]);
    await shows('#limited .status', 'Nobody is limited');
  });

  test('has no buttons without actions, and says so when Redis is away', async () => {
    const { url } = await startDashboard({ redis: server.url, timeout: 500 });
    await page.goto(`${url}/interlock/`);
    await shows('#mode', 'Read-only');
    await shows('#locks tr', 'stock');
    expect(await page.getByRole('button', { name: 'Release' }).count()).toBe(0);
    await server.stop();
    await shows('#limited .error', 'Redis is unavailable');
    await until(async () => !(await page.locator('#limited .status').isVisible()));
  });
});
