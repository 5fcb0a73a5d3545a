// The visitor's name, and the buttons that buy, pay and cancel.
import { buy, settle } from './api.js';
import { byId, press } from './dom.js';
import { noticeIn, reasonOf } from './notice.js';
import { drawOrders, labelOf } from './orders.js';
import { known, onChange, redraw, refresh, setBuyer } from './store.js';

const DOUBLE_CLICK_MS = 1000;
/** Spaces and invisible characters, which the server takes for no name. */
const BLANK = /^[\p{White_Space}\p{Default_Ignorable_Code_Point}]*$/u;

const tell = noticeIn(byId('answer'));
/** The step that is under way for an order, by the order's label. */
const steps = new Map();
/** The latest press of Buy: its Idempotency-Key, its time, and until it succeeds, the orders before it. */
let purchase;

const snapshot = () => JSON.stringify([known.buyer, known.orders ?? []]);

/** A double click is one purchase, and so is another try at one that may have gone through. */
function nextPurchase() {
  const isRepeat = Date.now() - purchase?.at < DOUBLE_CLICK_MS || purchase?.before === snapshot();
  return { key: isRepeat ? purchase.key : crypto.randomUUID(), at: Date.now(), before: snapshot() };
}

function isAtCap() {
  const open = (known.orders ?? []).filter(({ status }) => status !== 'cancelled');
  return open.length >= known.state?.sale.perBuyer;
}

async function placeOrder() {
  const { buyer } = known;
  const attempt = (purchase = nextPurchase());
  const { before } = attempt;
  tell();
  const answer = await buy(buyer, attempt.key);
  if (answer.ok) attempt.before = undefined;
  await refresh();
  if (answer.ok) return;

  const stillHolds = () => {
    if (answer.status === 410) return known.state?.sale.stock === 0;
    if (answer.status === 429) return true;
    return snapshot() === before || (answer.status === 409 && isAtCap());
  };
  tell(() => known.buyer === buyer && stillHolds() && reasonOf(answer), 'bad');
}

async function settleOrder(order, step) {
  const label = labelOf(order);
  if (steps.has(label)) return;
  steps.set(label, step);
  purchase = undefined;
  tell();
  const answer = await settle(order, step);
  await refresh();
  steps.delete(label);
  redraw();
  const isClosed = known.orders?.some((one) => labelOf(one) === label && one.status !== 'created');
  // A closed order speaks for itself, unless it closed the other way and so refused this step.
  if (answer.ok || (isClosed && answer.status !== 409)) return;

  // The visitor may have taken another name meanwhile, so this names the order.
  const after = snapshot();
  tell(() => {
    const reason = snapshot() === after && reasonOf(answer);
    return reason && `Order ${order.id} of ${order.buyer}: ${reason}`;
  }, 'bad');
}

export function setUpShop() {
  const name = byId('buyer');
  onChange(() => drawOrders(known, steps, settleOrder));
  const readName = () => {
    const isBlank = BLANK.test(name.value);
    name.setCustomValidity(isBlank ? 'Type a name.' : '');
    setBuyer(isBlank ? '' : name.value.trim());
  };
  name.value = localStorage.getItem('buyer') ?? name.value;
  readName();
  name.addEventListener('input', () => {
    localStorage.setItem('buyer', name.value);
    readName();
  });
  byId('buy').addEventListener('submit', (event) => {
    event.preventDefault();
    void press(byId('place-order'), placeOrder);
  });
}
