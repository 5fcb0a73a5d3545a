import { Agent, request } from 'node:http';
import { json } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { prepareSample } from '../../scripts/prepare-sample.js';
import { spawnSample } from '../../scripts/sample-instance.js';
import { onCleanup } from '../support/cleanup.js';

export const ROOT = fileURLToPath(new URL('../..', import.meta.url));

/** The tests run the sample as it is built for users. Only stale parts are built again. */
export function buildSample() {
  beforeAll(prepareSample, 180_000);
}

/** A client for a running sample. Each call gives its answer's `status`, `headers` and `body`. */
export function clientOf(url) {
  const agent = new Agent({ keepAlive: true, maxSockets: 128 });
  onCleanup(() => agent.destroy());
  const send = (method, path, headers = {}, body?): Promise<any> =>
    new Promise((resolve, reject) => {
      if (body !== undefined) headers = { ...headers, 'content-type': 'application/json' };
      request(url + path, { method, agent, headers }, (response) => {
        const { statusCode: status, headers } = response;
        json(response).then((body) => resolve({ method, path, status, headers, body }), reject);
      })
        .on('error', reject)
        .end(JSON.stringify(body));
    });
  const admin = (method, path, body?) => send(method, path, { 'x-role': 'admin' }, body);
  return {
    url,
    send,
    admin,
    sale: async (id) => (await send('GET', `/sales/${id}`)).body,
    audit: async (id) => (await admin('GET', `/admin/sales/${id}/audit?count=1000`)).body.reverse(),
    open: (id, terms) =>
      admin('POST', '/admin/sales', { id, title: id, priceCents: 250, ...terms }),
    buy: (id, buyer, { key, quantity }: any = {}) =>
      send(
        'POST',
        `/sales/${id}/orders`,
        { 'x-user-id': buyer, ...(key !== undefined && { 'idempotency-key': key }) },
        quantity === undefined ? undefined : { quantity },
      ),
    orders: async (id, buyer, query = '') =>
      (await send('GET', `/sales/${id}/orders${query}`, { 'x-user-id': buyer })).body,
    pay: (id, { id: order, buyer }, headers = {}) =>
      send('POST', `/sales/${id}/orders/${order}/payment`, { 'x-user-id': buyer, ...headers }),
    cancel: (id, { id: order, buyer }) =>
      send('POST', `/sales/${id}/orders/${order}/cancellation`, { 'x-user-id': buyer }),
  };
}

/** Starts the sample as a process of its own. */
export async function startSample(redis, env = {}) {
  const instance = spawnSample(process.execPath, ['sample-app/dist/main.js'], {
    cwd: ROOT,
    env: { REDIS_URL: redis.url, ...env },
  });
  onCleanup(() => {
    instance.child.kill('SIGKILL');
    return instance.exited;
  });
  return Object.assign(instance, clientOf(await instance.ready));
}

export const times = (count, make) => Promise.all(Array.from({ length: count }, (_, i) => make(i)));

/** How many answers had each status. */
export function tally(answers) {
  const counts = {};
  for (const { status } of answers) counts[status] = (counts[status] ?? 0) + 1;
  return counts;
}

/** Every order of a sale, straight from Redis. */
export async function ordersIn(redis, sale) {
  return (await redis.client.hvals(`sale:{${sale}}:orders`)).map((order) => JSON.parse(order));
}
