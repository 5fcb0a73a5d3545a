import { TransactionService } from 'nestjs-interlock';
import { startApp } from '../support/app.js';
import { startProxy, startRedis } from '../support/servers.js';

/** A server, and an app that reaches it through a fault proxy. */
export async function setUp(options = {}, config = []) {
  const server = await startRedis(config);
  const proxy = await startProxy(server);
  const app = await startApp({ redis: proxy.url, ...options });
  return { server, redis: server.client, proxy, app, transactions: app.get(TransactionService) };
}

/** Adds one to a counter by reading it first, which only a working WATCH makes safe. */
export const increment = (transactions, key = 'n', options = {}) =>
  transactions.watch(
    [key],
    async (redis, tx) => {
      const next = Number(await redis.get(key)) + 1;
      tx.set(key, next);
      return next;
    },
    options,
  );
