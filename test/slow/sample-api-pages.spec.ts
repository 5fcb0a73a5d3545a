import { buildSample, startSample } from '../sample/support.js';
import { describeInBrowser, startBrowser } from '../support/browser.js';
import { startRedis } from '../support/servers.js';

describeInBrowser('"Try it out" in the OpenAPI pages of the sample', () => {
  let browser, app, page;

  buildSample();
  beforeAll(async () => (browser = await startBrowser()));
  beforeEach(async () => {
    app = await startSample(await startRedis(), { STAND_IN_PAYMENT_MS: '10' });
    page = await browser.newPage();
    await page.goto(`${app.url}/docs`);
    await page.locator('.opblock').first().waitFor();
  });

  async function tryOut(summary) {
    const block = page.locator('.opblock', { hasText: summary });
    await block.locator('.opblock-summary-control').click();
    await block.getByRole('button', { name: 'Try it out' }).click();
    const answered = page.waitForResponse(
      (response) => response.request().resourceType() === 'fetch',
    );
    await block.getByRole('button', { name: 'Execute' }).click();
    const response = await answered;
    return { summary, ok: response.ok(), body: await response.json() };
  }

  // An order is either paid or cancelled, so each run leaves one of the two out.
  test.each(['Cancel', 'Pay'])('works with the prefilled values, without %s', async (leftOut) => {
    const summaries = await page.locator('.opblock-summary-description').allTextContents();
    expect(summaries).toHaveLength(10);
    for (const summary of summaries.filter((text) => !text.startsWith(leftOut))) {
      expect(await tryOut(summary)).toMatchObject({ summary, ok: true });
    }
    expect(await app.sale('demo')).toMatchObject({ total: 120 });
  });

  test('takes a Chinese name', async () => {
    await page.getByRole('button', { name: 'Authorize', exact: true }).click();
    const form = page.locator('.auth-container', { hasText: 'x-user-id' });
    await form.getByText('Logout').click();
    await form.locator('input').fill('王小明');
    await form.getByText('Authorize', { exact: true }).click();
    await form.getByText('Close').click();
    expect((await tryOut('Buy; with no body')).body.buyer).toBe('王小明');
    expect(await page.locator('.curl').textContent()).toContain('x-user-id: 王小明');
  });
});
