// A network's delay, added by a proxy in a process of its own.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { startSlowLink } from '../test/support/slow-link.js';
import { pause } from './pause.js';

/** @import { Address } from '../test/support/fault-proxy.js' */

/** The proxy looks at its sockets and at the clock this often. */
const STEP_MS = 0.05;
const self = fileURLToPath(import.meta.url);

/** @param {Address} target @param {number} roundTripMs */
export async function startLink({ host, port }, roundTripMs) {
  const child = fork(self, [JSON.stringify([{ host, port }, roundTripMs])]);
  const url = new URL((await once(child, 'message'))[0]);
  return { host: url.hostname, port: Number(url.port), stop: () => child.kill() };
}

/** @type {{ send: () => void, at: number }[]} */
const inTransit = [];

function deliver() {
  pause(Math.min(STEP_MS, inTransit[0].at - performance.now()));
  // A pause lasts about a step longer than was asked for.
  while (inTransit[0]?.at <= performance.now() + STEP_MS) inTransit.shift()?.send();
  if (inTransit.length > 0) setImmediate(deliver);
}

/** @param {() => void} send @param {number} ms */
function delay(send, ms) {
  if (inTransit.push({ send, at: performance.now() + ms }) === 1) setImmediate(deliver);
}

if (process.argv[1] === self) {
  const [target, roundTripMs] = JSON.parse(process.argv[2]);
  process.on('disconnect', () => process.exit());
  process.send?.((await startSlowLink(target, roundTripMs, delay)).url);
}
