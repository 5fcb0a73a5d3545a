/** Never rejects: with no answer, the status is 0. */
async function call(path, options) {
  try {
    const response = await fetch(path, { priority: 'low', ...options });
    return { ok: response.ok, status: response.status, body: await response.json() };
  } catch {
    return { ok: false, status: 0, body: { message: 'The app does not answer' } };
  }
}

// A browser keeps few connections to one host, and the figures must not wait behind a crowd.
export const readState = () =>
  call('demo/state', { priority: 'high', signal: AbortSignal.timeout(5000) });

export function asBuyer(name, path = '') {
  // A header holds bytes, so the name goes as UTF-8.
  const bytes = String.fromCharCode(...new TextEncoder().encode(name));
  return call(`sales/demo/orders${path}`, { method: 'POST', headers: { 'x-user-id': bytes } });
}

export function asAdmin(path, body) {
  const headers = { 'x-role': 'admin', 'content-type': 'application/json' };
  return call(path, { method: 'POST', headers, body: JSON.stringify(body) });
}
