import { startPartners } from '../sample/partners.js';
import { buildSample, ordersIn, startSample, times } from '../sample/support.js';
import { visit } from '../sample/visitor.js';
import { describeInBrowser, startBrowser } from '../support/browser.js';
import { startProxy, startRedis } from '../support/servers.js';
import { gate, until } from '../support/waiting.js';

const BUY = '**/sales/demo/orders';

describeInBrowser("the sample's page", () => {
  let browser, redis, partners, app;

  const as = (name) => visit(browser, app.url, name);
  const stored = async (name) => (await ordersIn(redis, 'demo')).filter((o) => o.buyer === name);

  /** A visitor who has just bought. */
  async function buyer(name) {
    const visitor = await as(name);
    await visitor.buy.click();
    await visitor.pay.waitFor();
    await visitor.idle();
    const [order] = await stored(name);
    return { ...visitor, order, authorization: `authorize/demo/${order.id}` };
  }

  buildSample();
  beforeAll(async () => {
    [browser, redis, partners] = await Promise.all([startBrowser(), startRedis(), startPartners()]);
    app = await startSample(redis, { ...partners.env, PARTNER_TIMEOUT_MS: '60000' });
  });

  test.each([
    ['one reply', 1],
    ['every reply', 3],
  ])('shows the order when %s to Buy is lost', async (name, lost) => {
    const { page, buy, pay, cancel, idle, textOf } = await as(name);
    const keys = [];
    await page.route(BUY, async (route) => {
      keys.push(route.request().headers()['idempotency-key']);
      const response = await route.fetch();
      await (keys.length <= lost ? route.abort() : route.fulfill({ response }));
    });
    await buy.click();
    await Promise.all([pay.waitFor(), cancel.waitFor(), idle()]);
    expect(keys.length).toBeGreaterThan(1);
    expect([...new Set(keys)]).toEqual([expect.any(String)]);
    expect(await textOf('#answer')).toBe('');
    expect(await stored(name)).toHaveLength(1);
  });

  test('keeps the key of a purchase that got no answer, and buys anew after a cancellation', async () => {
    const { page, buy, cancel, idle, shows } = await as('again');
    const keys = [];
    await page.route(BUY, (route) => {
      keys.push(route.request().headers()['idempotency-key']);
      return keys.length <= 3 ? route.abort() : route.continue();
    });
    await buy.click();
    await shows('#answer', 'No answer');
    await buy.click();
    await cancel.click();
    await shows('#orders', 'Cancelled');
    await idle();
    await buy.click();
    await shows('#orders', 'Pay by');
    expect(keys.map((key) => key === keys[0])).toEqual([true, true, true, true, false]);
  });

  test('pays the order of the name that is typed, and shows whose it is', async () => {
    const { buy, pay, type, idle, shows } = await visit(browser, app.url);
    for (const name of ['ada', 'bob']) {
      await type(name);
      await buy.click();
      await shows('#orders bdi', name);
      await idle();
    }
    await type(' ada ');
    await pay.click();
    await shows('#orders', /ada.*Paid/s);
    expect(await app.orders('demo', 'bob')).toMatchObject([{ status: 'created' }]);
  });

  test('a purchase under a new name keeps its buttons when an earlier payment ends', async () => {
    const { page, buy, pay, cancel, type, shows, textOf, authorization } = await buyer('early');
    partners.plan[authorization] = 'hang';
    await pay.click();
    await shows('#orders', 'Paying…');
    await type('late');
    await buy.click();
    await shows('#orders bdi', 'late');
    // Held down for longer than a double click can take.
    await buy.click({ delay: 1100 });
    await shows('#answer', '409');

    const paid = page.waitForResponse('**/payment');
    (await until(() => partners.callsTo(authorization)[0])).response.end('true');
    await paid;
    await shows('#audit', /paid · early/);
    expect([await pay.isEnabled(), await cancel.isEnabled()]).toEqual([true, true]);
    expect(await textOf('#answer')).toContain('409');
    await type('early');
    await shows('#orders', /early.*Paid/s);
  });

  test("a slow answer about an earlier name does not show that name's order", async () => {
    await buyer('slow');
    const { page, type, shows, pay } = await as('nobody');
    await shows('#no-orders', 'No order yet');
    const [asked, released] = [gate(), gate()];
    await page.route(`${BUY}?*`, async (route) => {
      asked.open();
      await released;
      await route.continue();
    });
    await type('slow');
    await asked;
    await type('nobody');
    released.open();
    await shows('#no-orders', 'No order yet');
    expect(await pay.count()).toBe(0);
  });

  test('says that a card was declined, until the order is paid', async () => {
    const { pay, shows, textOf, idle, order, authorization } = await buyer('declined');
    partners.plan[authorization] = 'refuse';
    await pay.click();
    await shows('#answer', `Order ${order.id} of declined: The card was declined`);
    await idle();
    partners.plan[authorization] = 'agree';
    await app.pay('demo', order);
    await shows('#orders', 'Paid');
    expect(await textOf('#answer')).toBe('');
  });

  test('says that a cancellation was refused, when a payment got there first', async () => {
    const { page, cancel, shows, order, authorization } = await buyer('torn');
    partners.plan[authorization] = 'hang';
    const paying = app.pay('demo', order);
    const call = await until(() => partners.callsTo(authorization)[0]);
    await Promise.all([page.waitForRequest('**/cancellation'), cancel.click()]);
    call.response.end('true');
    await paying;
    await shows('#orders', 'Paid');
    await shows('#answer', /of torn: .*paid.*409/);
  });

  test('takes a name of invisible characters for none', async () => {
    const { page, shows } = await as('\u200b');
    await shows('#no-orders', 'Type a name');
    expect(await page.locator('#buyer:invalid').count()).toBe(1);
  });

  test('shows that an order has expired, and drops the refusal that it caused', async () => {
    const { buy, pay, shows, textOf, order } = await buyer('idle');
    // Held down for longer than a double click can take.
    await buy.click({ delay: 1100 });
    await shows('#answer', '409');
    await redis.client.zadd('sale:{demo}:unpaid', 0, order.id);
    await shows('#orders', 'Expired');
    expect([await pay.count(), await textOf('#answer')]).toEqual([0, '']);
  });

  test('keeps the focus through a payment by keyboard', async () => {
    const { page, buy, shows, authorization } = await buyer('keyboard');
    const focused = () => page.evaluate('document.activeElement.textContent');
    partners.plan[authorization] = 'hang';
    await buy.focus();
    await page.keyboard.press('Tab');
    await page.keyboard.press('Enter');
    await shows('#orders', 'Paying…');
    await page.keyboard.press('Enter');
    await app.buy('demo', 'bystander');
    await shows('#audit', 'bystander');
    expect(await focused()).toBe('Pay');

    partners.callsTo(authorization)[0].response.end('true');
    await shows('#orders li:focus', 'Paid');
    expect(partners.callsTo(authorization)).toHaveLength(1);
    await page.keyboard.press('Tab');
    expect(await focused()).toMatch(/A crowd/);
  });

  test('counts down after a 429, shows the order meanwhile, and then lets it be paid', async () => {
    const { page, pay, shows, textOf } = await buyer('eager');
    await times(10, () => app.buy('demo', 'eager'));
    await page.reload();
    await pay.click();
    await shows('#answer', /Try again in \d+ s/);
    await shows('#answer', 'Try again in 1 s');
    await until(async () => (await textOf('#answer')) === '');
    await pay.click();
    await shows('#orders', 'Paid');
  });

  test('a rush is finished by the tab that began it, however often another asks', async () => {
    const [first, second] = await times(2, () => as(undefined));
    await first.page.click('#start-rush');
    await first.shows('.verdict', 'Running…');
    await second.page.click('#start-rush');
    await second.shows('#rush-notice', 'Another rush');

    const done = first.page.locator('.verdict[data-tone]');
    const statuses = new Set();
    while ((await done.count()) < 3) {
      const asked = second.page.waitForResponse('**/demo/rush');
      await second.page.click('#start-rush');
      statuses.add((await asked).status());
    }
    await done.nth(3).waitFor();
    expect([...statuses]).toEqual([409]);
    expect(await second.page.locator('.verdict[data-tone]').count()).toBe(0);
    await until(async () => (await second.textOf('#rush-notice')) === '');
    await first.idle();
    expect(await first.textOf('#rush-notice')).toBe('');
    expect(app.log).not.toContain('ERROR');
  });

  test('drops "Sold out" when stock returns', async () => {
    await times(100, (i) => app.buy('demo', `crowd-${i}`));
    const { page, buy, shows, textOf } = await as('too late');
    await buy.click();
    await shows('#answer', 'Sold out');
    await shows('#sold-out', 'Sold out');
    await shows('#no-orders', 'nothing is left');
    await app.admin('POST', '/admin/sales/demo/restock', { quantity: 1 });
    await shows('#stock', /^1$/);
    expect([await textOf('#answer'), await page.isVisible('#sold-out')]).toEqual(['', false]);
  });

  test.each([1250, 999_999, 1_000_000])('fits a phone after a restock of %i', async (quantity) => {
    const { page, buy, pay, shows } = await as('W'.repeat(50) + quantity);
    await page.setViewportSize({ width: 320, height: 700 });
    await app.admin('POST', '/admin/sales/demo/restock', { quantity });
    await buy.click();
    await pay.waitFor();
    await shows('#chart text', /[KM]$/);
    const clipped = await page.evaluate(() => {
      const chart = document.querySelector('#chart').getBoundingClientRect();
      return Array.from(document.querySelectorAll('#chart text')).filter((label) => {
        const { left, right, top } = label.getBoundingClientRect();
        return left < chart.left || right > chart.right + 1 || top < chart.top;
      }).length;
    });
    expect(clipped).toBe(0);
    expect(await page.evaluate('document.documentElement.scrollWidth')).toBe(320);
  });

  test('after a restart on an empty Redis, shows neither the old order nor the old error', async () => {
    const old = await startSample(await startRedis());
    const { buy, pay, shows, textOf } = await visit(browser, old.url);
    await buy.click();
    await pay.waitFor();
    old.child.kill('SIGKILL');
    await pay.click();
    await shows('#answer', 'No answer');
    await shows('#outage', 'The app does not answer');

    await startSample(await startRedis(), { PORT: new URL(old.url).port });
    await shows('#no-orders', 'No order yet');
    expect([await pay.count(), await textOf('#answer'), await textOf('#outage')]).toEqual([
      0,
      '',
      '',
    ]);
    await buy.click();
    await shows('#orders', /Order 1.*Pay by/s);
  });

  test('says that Redis is away, and keeps the order', async () => {
    const proxy = await startProxy(redis);
    const { buy, pay, shows, textOf } = await visit(browser, (await startSample(proxy)).url, 'cut');
    await buy.click();
    await pay.waitFor();
    proxy.refuse();
    await shows('#outage', 'unavailable');
    proxy.heal();
    await shows('#connection', 'Live');
    expect([await pay.count(), await textOf('#outage')]).toEqual([1, '']);
  });
});
