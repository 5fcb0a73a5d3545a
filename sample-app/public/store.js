// What the server last said. The page is drawn from this, and never from the reply to a click: that
// reply can be lost, and an order can change without any click.
import { readOrders, readState, sleep } from './api.js';

const POLL_MS = 200;

export const known = {
  /** The sale, its audit trail, the denials and the locks. */
  state: undefined,
  /** Why `state` cannot be read now. */
  outage: undefined,
  /** How many outages have ended. */
  recoveries: 0,
  buyer: '',
  /** The buyer's newest orders, once they are read. */
  orders: undefined,
  /** The answer that came in their place. */
  ordersFailure: undefined,
};

const listeners = [];
/** Every change to a sale writes an audit entry, so the orders are stale only when that id is. */
let ordersReadAt;
let running = Promise.resolve();
let next;

export const onChange = (listener) => listeners.push(listener);

export function redraw() {
  for (const listener of listeners) listener(known);
}

async function updateOrders() {
  const { buyer, state, ordersFailure } = known;
  const newestEntry = state.audit[0]?.id;
  if (!buyer || ordersReadAt === newestEntry || Date.now() < ordersFailure?.retryAt) return;
  const answer = await readOrders(buyer);
  if (buyer !== known.buyer) return;
  known.ordersFailure = answer.ok ? undefined : answer;
  if (!answer.ok) return;
  known.orders = answer.body;
  ordersReadAt = newestEntry;
}

async function update() {
  const { ok, body } = await readState();
  if (ok && known.outage) known.recoveries++;
  known.outage = ok ? undefined : body.message;
  if (ok) {
    known.state = body;
    await updateOrders();
  }
  redraw();
}

/** Reads the server anew. Reads take turns, so an older answer never replaces a newer one. */
export function refresh() {
  next ??= running.then(() => {
    next = undefined;
    running = update().catch(reportError);
    return running;
  });
  return next;
}

export function setBuyer(buyer) {
  if (buyer === known.buyer) return;
  Object.assign(known, { buyer, orders: undefined, ordersFailure: undefined });
  ordersReadAt = undefined;
  redraw();
}

export async function keepFresh() {
  for (;;) {
    await refresh();
    await sleep(known.outage ? 1000 : POLL_MS);
  }
}
