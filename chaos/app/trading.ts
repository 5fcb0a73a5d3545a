import { setTimeout as sleep } from 'node:timers/promises';
import { defineScript } from 'nestjs-interlock';
import { LIMIT, now, SHOPS, STOCK } from '../parameters.js';
import type { Result } from '../records.js';
import type { Caller, Context, Rush } from './context.js';

/** It writes before it checks, so a sale that is sold out relies on the rollback. */
const buy = defineScript<number>({
  name: 'buy',
  lua: `
    for _ = 1, tonumber(ARGV[3] or 0) do end
    local place = redis.call('RPUSH', KEYS[1], ARGV[1])
    redis.call('SET', KEYS[2], ARGV[2], 'NX')
    if redis.call('DECR', KEYS[2]) < 0 then return redis.error_reply('SOLD_OUT') end
    return place`,
  errors: { SOLD_OUT: () => Object.assign(new Error('Sold out'), { code: 'SOLD_OUT' }) },
});

const sold = (place: number): Result => ({ outcome: 'ok', place });

let rushed = 0;

/** Slow sales, all in one slot. None sells out, so the audit shows each one that Redis made. */
export async function rush(
  { scripts, keys, history, settings }: Context,
  { ms, perMs, rounds }: Rush,
) {
  const startedAt = now();
  for (let count = 0; now() < startedAt + ms; await sleep(2)) {
    for (; count < (now() - startedAt) * perMs; count++) {
      const sale = `{${SHOPS[2]}}:${settings.worker}!${Math.floor(rushed / STOCK)}`;
      const order = `${settings.worker}!${rushed++}`;
      const input = { keys: [`${sale}:orders`, `${sale}:stock`], args: [order, STOCK, rounds] };
      void history.call(
        { kind: 'buy', sale, slot: keys.slotOf(sale), order },
        () => scripts.run(buy, input),
        sold,
      );
    }
  }
}

/** The callers that are limited, and those that buy. Each gives the outcome of one call. */
export function tradeCallers({
  limiter,
  scripts,
  transactions,
  keys,
  history,
  random,
  settings,
  stopping,
}: Context): Caller[] {
  let orders = 0;
  const decided = ({ allowed }: { allowed: boolean }): Result => ({
    outcome: allowed ? 'ok' : 'denied',
  });
  const subjectOf = (name: string) => ({ name, slot: keys.baseSlotFor(name) });

  const consume = () => {
    const subject = subjectOf(`user${random.below(80)}`);
    const call = () => limiter.consume(LIMIT, subject.name);
    return history.call({ kind: 'consume', subjects: [subject] }, call, decided);
  };
  const consumeAll = () => {
    const subjects = [`user${random.below(40)}`, `team${random.below(4)}`].map(subjectOf);
    const items = subjects.map(({ name }) => ({ policy: LIMIT, subject: name }));
    return history.call({ kind: 'consumeAll', subjects }, () => limiter.consumeAll(items), decided);
  };
  function newOrder(sale = `{${random.pick(SHOPS)}}:${Math.floor(now() / 250)}`) {
    const order = `${settings.worker}.${orders++}`;
    const input = { keys: [`${sale}:orders`, `${sale}:stock`], args: [order, STOCK] };
    return { order, input, details: { sale, slot: keys.slotOf(sale), order } };
  }
  const purchase = () => {
    const { input, details } = newOrder();
    return history.call({ kind: 'buy', ...details }, () => scripts.run(buy, input), sold);
  };
  /** The buyer sends its order again, which the audit finds if it is carried out again. */
  const purchaseOnce = async () => {
    const { order, input, details } = newOrder(`{${SHOPS[0]}}:${settings.worker}.${orders}`);
    const call = async () => (await scripts.runOnce(buy, order, input)).reply;
    const outcome = await history.call({ kind: 'buy', ...details }, call, sold);
    await sleep(50);
    if (outcome !== 'not-run' && !stopping()) await call().catch(() => {});
    return outcome;
  };
  /** A transaction cannot refuse, so each of its sales gets as many orders as it has stock. */
  let transacted = 0;
  const transact = () => {
    const sale = `{${SHOPS[1]}}:${settings.worker}/${Math.floor(transacted++ / STOCK)}`;
    const { order, input, details } = newOrder(sale);
    const [list, stock] = input.keys;
    const call = () =>
      transactions.multi((tx) => tx.rpush(list, order).set(stock, STOCK, 'NX').decr(stock), {
        attempts: 1,
      });
    return history.call({ kind: 'transact', ...details }, call, ([place]) => sold(Number(place)));
  };
  return [
    [80, consume],
    [2, consumeAll],
    [40, purchase],
    [2, purchaseOnce],
    [1, transact],
  ];
}
