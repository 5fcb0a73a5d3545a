// Draws the buyer's orders. A row is kept from one drawing to the next, and with it the focus.
import { byId, formatCents, say, setBusy } from './dom.js';
import { reasonOf } from './notice.js';

const UNDER_WAY = { payment: 'Paying…', cancellation: 'Cancelling…' };

const rows = new Map();

/** Ids start again at 1 on an empty Redis, so the id alone does not tell orders apart. */
export const labelOf = ({ id, payByMs }) => `${id}@${payByMs}`;

function statusOf({ status, expired, payByMs }, step) {
  if (status === 'paid') return ['Paid', 'good'];
  if (status === 'cancelled') return [expired ? 'Expired: not paid in time' : 'Cancelled'];
  if (step) return [UNDER_WAY[step], 'wait'];
  const due = new Date(payByMs).toLocaleTimeString('en-GB', { timeStyle: 'short' });
  return [`Pay by ${due}`, 'wait'];
}

function newRow(order, onStep) {
  const row = byId('order').content.firstElementChild.cloneNode(true);
  say(row.querySelector('.number'), `Order ${order.id}`);
  say(row.querySelector('bdi'), order.buyer);
  say(row.querySelector('.amount'), formatCents(order.amountCents));
  for (const button of row.querySelectorAll('button')) {
    button.ariaLabel = `${button.textContent} order ${order.id} of ${order.buyer}`;
    button.addEventListener('click', () => onStep(order, button.dataset.step));
  }
  return row;
}

function drawRow(row, order, step) {
  const actions = row.querySelector('.actions');
  const isClosed = order.status !== 'created';
  row.dataset.status = order.status;
  say(row.querySelector('.status'), ...statusOf(order, step));
  for (const button of actions.children) setBusy(button, step !== undefined);
  if (isClosed && actions.contains(document.activeElement)) row.focus();
  actions.hidden = isClosed;
}

function placeholderOf({ buyer, orders, ordersFailure, outage, state }) {
  if (!buyer) return 'Type a name to see its orders.';
  if (ordersFailure) return `Your orders cannot be read. ${reasonOf(ordersFailure)}`;
  if (!orders) return outage ? 'Your orders cannot be read now.' : 'Looking for your orders…';
  if (orders.length > 0) return '';
  if (state.sale.stock === 0) return 'No order yet, and nothing is left. Restock below.';
  return 'No order yet. Press Buy to have an item held.';
}

/** `steps` has what is under way for each order, and `onStep` hears of a press on its buttons. */
export function drawOrders(known, steps, onStep) {
  const orders = new Map(known.orders?.map((order) => [labelOf(order), order]));
  for (const [label, row] of rows) {
    if (orders.has(label)) continue;
    if (row.contains(document.activeElement)) byId('place-order').focus();
    row.remove();
    rows.delete(label);
  }
  for (const [label, order] of [...orders].reverse()) {
    if (!rows.has(label)) {
      rows.set(label, newRow(order, onStep));
      byId('orders').prepend(rows.get(label));
    }
    drawRow(rows.get(label), order, steps.get(label));
  }
  say(byId('no-orders'), placeholderOf(known));
}
