import { STOCK } from '../terms.js';

function checkBooks(history, sale, { orders, stock }) {
  const twice = orders.filter((order, i) => orders.indexOf(order) < i);
  if (twice.length > 0) history.violate('script ran twice', { sale, twice });
  if (stock < 0 || stock + orders.length !== STOCK) {
    history.violate('stock does not add up', { sale, stock, sold: orders.length });
  }
}

/** What a buyer was told must be what the books say. After `'unknown'` either is right. */
function checkBuyer(history, call, { at, sales }) {
  const orders = sales[call.sale]?.orders ?? [];
  if (call.outcome === 'ok') {
    if (call.end > at || orders[call.place - 1] === call.order) return;
    if (!history.lossesOf(call).some(({ to }) => to < at)) history.violate('sale missing', call);
    else history.excuse('sale missing after lost data');
  } else if (call.outcome !== 'unknown' && orders.includes(call.order)) {
    history.violate('refused sale was made', call);
  }
}

/** With every sale in the books at its own place, and no more places than stock, none is oversold. */
export function checkSales(history) {
  const calls = history.all('call').filter(({ kind }) => kind === 'buy');
  const wipes = history.all('loss').filter(({ kind }) => kind === 'wipe');
  for (const audit of history.all('audit')) {
    for (const [sale, books] of Object.entries(audit.sales)) checkBooks(history, sale, books);
    // An audit comes just before each wipe, and has judged the calls that ended before it.
    const lastWipe = wipes.findLast(({ to }) => to < audit.at);
    const judged = history.all('audit').findLast(({ at }) => at < lastWipe?.from)?.at ?? -Infinity;
    for (const call of calls) if (call.end > judged) checkBuyer(history, call, audit);
  }
}
