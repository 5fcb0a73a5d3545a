import { readState } from './api.js';
import { addSample } from './chart.js';
import { byId, element, format, say } from './dom.js';

const POLL_MS = 200;

const money = new Intl.NumberFormat('en', { style: 'currency', currency: 'USD' });
const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);

function auditLine({ id, event, order, buyer, quantity }) {
  const time = element('time', new Date(parseInt(id)).toLocaleTimeString('en-GB'));
  if (buyer === undefined) return element('li', time, `Sale ${event} with ${quantity} items`);
  return element('li', time, `Order ${order} ${event} · `, element('bdi', buyer));
}

let newestEntry;

function render({ sale, audit, denials, locks }) {
  const { title, stock, total, orders } = sale;
  const price = money.format(sale.priceCents / 100);
  const minutes = sale.payWithinSeconds / 60;
  say(byId('title'), title);
  say(byId('terms'), `${price} · ${sale.perBuyer} per buyer · ${minutes} minutes to pay`);
  for (const [id, count] of Object.entries({ stock, total, ...orders, ...denials })) {
    say(byId(id), format(count));
  }
  for (const [id, count] of Object.entries({ stock, created: orders.created, paid: orders.paid })) {
    byId(`share-${id}`).style.flexGrow = count;
  }
  for (const [name, { held, waiting }] of Object.entries(locks)) {
    say(byId(`lock-${name}`), held || waiting > 0 ? `busy, ${waiting} waiting` : 'free');
  }
  if (audit[0]?.id !== newestEntry) byId('audit').replaceChildren(...audit.map(auditLine));
  newestEntry = audit[0]?.id;
  addSample({
    stock,
    denials: sum(Object.values(denials)),
    waiting: sum(Object.values(locks).map(({ waiting }) => waiting)),
  });
}

export async function watchSale() {
  for (;;) {
    const { ok, body } = await readState();
    say(byId('connection'), ok ? 'Live' : 'Offline', ok ? 'good' : 'bad');
    if (ok) render(body);
    await new Promise((resolve) => setTimeout(resolve, ok ? POLL_MS : 1000));
  }
}
