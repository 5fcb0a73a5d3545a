import { describeInBrowser, startBrowser } from '../support/browser.js';
import { startRedis } from '../support/servers.js';
import { buildSample, startSample } from './support.js';
import { visit } from './visitor.js';

describeInBrowser('the page', () => {
  let app, browser, page;
  const problems = [];
  const shows = (selector, text) => page.locator(selector, { hasText: text }).waitFor();

  buildSample();
  beforeAll(async () => {
    app = await startSample(await startRedis(), { STAND_IN_PAYMENT_MS: '100' });
    browser = await startBrowser();
    page = await browser.newPage();
    page.on('pageerror', (error) => problems.push(error.message));
    page.on('console', (line) => /Security Policy/.test(line.text()) && problems.push(line.text()));
    page.on('request', (request) => {
      if (request.url().startsWith('http') && !request.url().startsWith(app.url)) {
        problems.push(`Loads ${request.url()}`);
      }
    });
    await page.goto(app.url);
  }, 60_000);
  afterEach(() => expect(problems).toEqual([]));

  test('buys, pays and refuses a second purchase, and a name stays text', async () => {
    const name = '<img src=x onerror=alert(1)><b>Zoë 山';
    await shows('#stock', /^100$/);
    await page.getByLabel('Your name').fill(name);
    await page.getByRole('button', { name: 'Buy', exact: true }).click();
    await shows('#stock', /^99$/);
    expect(await page.locator('#audit bdi').textContent()).toBe(name);
    expect(await page.locator('main img, main b').count()).toBe(0);

    await page.getByRole('button', { name: 'Pay' }).click();
    await shows('#paid', /^1$/);
    await page.locator('#place-order[aria-disabled=false]').waitFor();
    await page.getByRole('button', { name: 'Buy', exact: true }).click();
    await shows('#answer', '409');
    await shows('#overCap', /^1$/);
  });

  test('shows denials and the lock queue, in figures and in the chart', async () => {
    await page.click('#hammer');
    await shows('#rateLimited', /^20$/);
    await page.click('#crowd');
    await shows('#stock', /^0$/);
    await shows('#soldOut', /^52$/);
    await shows('#outcome', '98 bought, 52 sold out');
    expect(await page.locator('#chart rect.denied').count()).toBeGreaterThan(0);
    await page.click('#restock');
    await shows('#lock-restock', /[1-4] waiting/);
    await shows('#stock', /^100$/);
  });

  test('a double click buys once, and after a reload the order can be paid', async () => {
    const visitor = await visit(browser, app.url, 'twice');
    const statuses = [];
    visitor.page.on(
      'response',
      (one) => one.url().endsWith('/orders') && statuses.push(one.status()),
    );
    // With the clock stopped, the last click is part of the double click, though it follows the answer.
    await visitor.page.clock.setFixedTime(Date.now());
    await visitor.buy.dblclick();
    await visitor.idle();
    await visitor.buy.click();
    await visitor.idle();
    expect(statuses.length).toBeGreaterThan(1);
    expect([...new Set(statuses)]).toEqual([201]);
    expect(await visitor.textOf('#answer')).toBe('');
    expect(await visitor.page.locator('#orders li').count()).toBe(1);

    await visitor.page.reload();
    await visitor.cancel.waitFor();
    await visitor.pay.click();
    await visitor.shows('#orders', /twice.*Paid/s);
  });

  test('a rush oversells without protection, and only then', async () => {
    await page.click('#start-rush');
    await page.locator('[data-strategy=script] .verdict[data-tone]').waitFor({ timeout: 50_000 });
    const figures = async (name) =>
      (await page.locator(`[data-figure=${name}]`).allTextContents()).map((text) =>
        Number(text.replace(',', '')),
      );
    const [unprotected, ...others] = await figures('oversold');
    expect(unprotected).toBeGreaterThan(0);
    expect(others).toEqual([0, 0, 0]);
    for (const name of ['sold', 'perSecond', 'p99Ms']) {
      expect(Math.min(...(await figures(name)))).toBeGreaterThan(0);
    }
  }, 60_000);

  test('fits a phone', async () => {
    await page.setViewportSize({ width: 340, height: 700 });
    expect(await page.evaluate('document.documentElement.scrollWidth')).toBe(340);
  });

  test('links to the dashboard, which has its scripts and can act', async () => {
    await page.getByRole('link', { name: 'Dashboard' }).click();
    await page.locator('.may-act #scripts tbody tr').first().waitFor();
    await page.goBack();
  });

  test('links to OpenAPI pages that also load nothing from outside', async () => {
    await page.getByRole('link', { name: 'API docs' }).click();
    await shows('.opblock-summary-description', 'Pay for your order');
  });
});
