import { startApp } from '../support/app.js';
import { startProxy, startRedis } from '../support/servers.js';

/** A recipe's service in two apps, which reach a new Redis through `proxy`. */
export async function twoInstances(Service, providers = []) {
  const server = await startRedis();
  const proxy = await startProxy(server);
  const start = () => startApp({ redis: proxy.url }, { providers: [Service, ...providers] });
  const apps = await Promise.all([start(), start()]);
  return {
    server,
    redis: server.client,
    proxy,
    apps,
    services: apps.map((app) => app.get(Service)),
  };
}

/** Makes `count` calls at once. */
export const atOnce = (count, call) =>
  Promise.all(Array.from({ length: count }, (_, i) => call(i)));

/** `'ok'`, or the HTTP status of the call's error. */
export const statusOf = (call) =>
  call.then(
    () => 'ok',
    (error) => error.getStatus?.() ?? Promise.reject(error),
  );

/** How often each value occurs. */
export function tally(values) {
  const counts = {};
  for (const value of values) counts[value] = (counts[value] ?? 0) + 1;
  return counts;
}
