import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { onCleanup } from '../support/cleanup.js';

const ANSWERS = {
  agree: (response) => response.end('true'),
  refuse: (response) => response.end('false'),
  fail: (response) => response.writeHead(500).end(),
  hang: () => {},
};

/**
 * A payment provider and a warehouse on loopback, for a sample that is started with `env`. They agree
 * to everything but what `plan` names, as in `plan['authorize/tea/1'] = 'refuse'`.
 */
export async function startPartners() {
  const plan: Record<string, keyof typeof ANSWERS> = {};
  const calls = [];
  const server = createServer((request, response) => {
    const path = request.url.slice(1);
    const call = { path, answer: plan[path] ?? 'agree', response };
    calls.push(call);
    ANSWERS[call.answer](response);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onCleanup(() => server.close().closeAllConnections());
  const callsTo = (path) => calls.filter((call) => call.path === path);
  return {
    plan,
    callsTo,
    answersTo: (path) => callsTo(path).map(({ answer }) => answer),
    env: {
      PARTNERS_URL: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
      NODE_OPTIONS: `--import=${new URL('programs/remote-partners.js', import.meta.url).href}`,
    },
  };
}
