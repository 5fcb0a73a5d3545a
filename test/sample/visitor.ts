import { onCleanup } from '../support/cleanup.js';

/** Opens the sample's page in a browser profile of its own, and types `name`. */
export async function visit(browser, url, name?) {
  const page = await browser.newPage();
  const errors = [];
  page.on('pageerror', (error) => errors.push(error.message));
  onCleanup(async () => {
    await page.close();
    expect(errors).toEqual([]);
  });
  const button = (label) => page.getByRole('button', { name: label });
  const visitor = {
    page,
    buy: page.getByRole('button', { name: 'Buy', exact: true }),
    pay: button(/^Pay/),
    cancel: button(/^Cancel/),
    type: (text) => page.getByLabel('Your name').fill(text),
    shows: (selector, text) => page.locator(selector, { hasText: text }).first().waitFor(),
    textOf: (selector) => page.locator(selector).textContent(),
    /** Waits until the press of a button has been dealt with. */
    idle: () => page.locator('body:not(:has([aria-disabled=true]))').waitFor(),
  };
  await page.goto(url);
  if (name) await visitor.type(name);
  return visitor;
}
