import { addSample } from './chart.js';
import { byId, element, format, formatCents, say } from './dom.js';

const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);

function auditLine({ id, event, order, buyer, quantity }) {
  const time = element('time', new Date(parseInt(id)).toLocaleTimeString('en-GB'));
  if (buyer === undefined)
    return element('li', time, `Sale ${event} with ${format(quantity)} items`);
  return element('li', time, `Order ${order} ${event} · `, element('bdi', buyer));
}

let newestEntry;

function render({ sale, audit, denials, locks }) {
  const { title, stock, total, orders } = sale;
  const price = formatCents(sale.priceCents);
  const minutes = sale.payWithinSeconds / 60;
  say(byId('title'), title);
  byId('sold-out').hidden = stock > 0;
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

export function drawSale({ state, outage }) {
  if (!state && !outage) return;
  say(byId('connection'), outage ? 'Offline' : 'Live', outage ? 'bad' : 'good');
  say(byId('outage'), outage ? `${outage}. What you see may be old. Trying again…` : '');
  if (!outage) render(state);
}
