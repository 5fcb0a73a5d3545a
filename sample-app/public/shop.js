import { asAdmin, asBuyer } from './api.js';
import { byId, onClick, say } from './dom.js';

const OUTCOMES = {
  200: 'restocked',
  201: 'bought',
  409: 'refused',
  410: 'sold out',
  429: 'rate limited',
};

/** The visitor's latest order. */
let order;

const tell = (text, tone) => say(byId('answer'), text, tone);
const stranger = () => `buyer-${Math.random().toString(36).slice(2, 8)}`;

function showAnswer({ ok, status, body }) {
  if (!ok) return tell(status ? `${status}: ${body.message}` : body.message, 'bad');
  order = body;
  byId('order-actions').hidden = order.status !== 'created';
  tell(`Order ${order.id} is ${order.status}.`, 'good');
}

async function settle(step, waitingText) {
  tell(waitingText);
  const answer = await asBuyer(order.buyer, `/${order.id}/${step}`);
  // The order is closed, as when its time ran out.
  if (answer.status === 409) byId('order-actions').hidden = true;
  showAnswer(answer);
}

async function atOnce(count, send) {
  say(byId('outcome'), `Sending ${count} requests…`);
  const tally = new Map();
  for (const { status } of await Promise.all(Array.from({ length: count }, send))) {
    const outcome = OUTCOMES[status] ?? 'failed';
    tally.set(outcome, (tally.get(outcome) ?? 0) + 1);
  }
  const parts = Array.from(tally, ([outcome, n]) => `${n} ${outcome}`);
  say(byId('outcome'), `${parts.sort((a, b) => parseInt(b) - parseInt(a)).join(', ')}.`);
}

export function setUpShop() {
  byId('buy').addEventListener('submit', async (event) => {
    event.preventDefault();
    showAnswer(await asBuyer(byId('buyer').value));
  });
  onClick('pay', () => settle('payment', 'Paying, under a lock…'));
  onClick('cancel', () => settle('cancellation', 'Cancelling…'));
  onClick('crowd', () => atOnce(150, () => asBuyer(stranger())));
  onClick('hammer', () => {
    const name = stranger();
    return atOnce(30, () => asBuyer(name));
  });
  onClick('restock', () => atOnce(5, () => asAdmin('admin/sales/demo/restock', { quantity: 20 })));
}
