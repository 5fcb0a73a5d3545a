import { key } from 'nestjs-interlock';

/** The set of all sale ids. */
export const ALL_SALES = 'sales';

/** The keys of one sale. The braces put them in one Cluster slot, so a script may use them all. */
export function keysOf(saleId: string) {
  return {
    /** Hash: the terms, the stock, and a count of orders for each status. */
    sale: key`sale:{${saleId}}`,
    /** Hash: order id to order, as JSON. */
    orders: key`sale:{${saleId}}:orders`,
    /** Hash: buyer to the number of items that count against the cap. */
    buyers: key`sale:{${saleId}}:buyers`,
    /** Sorted set: the ids of unpaid orders, by when they are due. */
    unpaid: key`sale:{${saleId}}:unpaid`,
    /** Set: the ids of paid orders whose money has not been captured yet. */
    uncaptured: key`sale:{${saleId}}:uncaptured`,
    /** Sorted set: the ids of one buyer's orders, each with itself as its score. */
    ordersOf: (buyer: string) => key`sale:{${saleId}}:orders-of:${buyer}`,
    /** Stream: an entry for every change, written by the script that made it. */
    audit: key`sale:{${saleId}}:audit`,
  };
}
