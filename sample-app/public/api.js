const ORDERS = 'sales/demo/orders';
const ADMIN = { 'x-role': 'admin', 'content-type': 'application/json' };
const NO_ANSWER = { ok: false, status: 0, body: { message: 'The app does not answer' } };
const TRIES = 3;

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

// A header holds bytes, so the name goes as UTF-8.
const signedIn = (name) => ({
  'x-user-id': String.fromCharCode(...new TextEncoder().encode(name)),
});

async function answerOf(response) {
  const { ok, status, headers } = response;
  const retryAt = Date.now() + 1000 * Number(headers.get('retry-after'));
  return { ok, status, retryAt, body: await response.json() };
}

/** Never rejects: with no answer, the status is 0. */
function call(path, timeoutMs, options) {
  return fetch(path, { ...options, signal: AbortSignal.timeout(timeoutMs) })
    .then(answerOf)
    .catch(() => NO_ANSWER);
}

// A browser keeps few connections to one host, and the figures must not wait behind a crowd.
const read = (path, headers) => call(path, 5000, { headers, priority: 'high' });

/** Asks again when no answer came. Every try has the same key, so the server acts only once. */
async function change(path, { headers, body, key = crypto.randomUUID() }) {
  const options = { method: 'POST', headers: { ...headers, 'idempotency-key': key }, body };
  for (let tries = 1; ; tries++) {
    const answer = await call(path, 30_000, { ...options, priority: 'low' });
    if (![0, 503].includes(answer.status) || tries === TRIES) return answer;
    await sleep(300 * tries);
  }
}

export const readState = () => read('demo/state');

export const readOrders = (name) => read(`${ORDERS}?count=3`, signedIn(name));

export const buy = (name, key) => change(ORDERS, { headers: signedIn(name), key });

/** `step` is `'payment'` or `'cancellation'`. */
export const settle = ({ id, buyer }, step) =>
  change(`${ORDERS}/${id}/${step}`, { headers: signedIn(buyer) });

export const restock = (quantity) =>
  change('admin/sales/demo/restock', { headers: ADMIN, body: JSON.stringify({ quantity }) });

/** Calls `onStart` if the app takes the rush on, and then `onResult` for each strategy. */
export async function rush(crowd, { onStart, onResult }) {
  try {
    const body = JSON.stringify(crowd);
    const response = await fetch('demo/rush', { method: 'POST', headers: ADMIN, body });
    if (!response.ok) return await answerOf(response);
    onStart();
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    for (let rest = ''; ;) {
      const { done, value } = await reader.read();
      if (done) return { ok: true };
      const lines = (rest + value).split('\n');
      rest = lines.pop();
      for (const line of lines) onResult(JSON.parse(line));
    }
  } catch {
    return NO_ANSWER;
  }
}
