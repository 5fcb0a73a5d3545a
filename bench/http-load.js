import { once } from 'node:events';
import { connect } from 'node:net';
import { measure } from './measure.js';
import { pause } from './pause.js';

/** @import { Socket } from 'node:net' */
/** @import { Round } from './types.js' */

/** @typedef {{ socket: Socket, resolve: (value?: unknown) => void, reject: (error: Error) => void }} Connection */

const PAUSE_MS = 0.2;

let sent = 0;
const request = () => `GET / HTTP/1.1\r\nHost: 127.0.0.1\r\nIdempotency-Key: ${sent++}\r\n\r\n`;

/**
 * Loads a route over keep-alive connections. It is a bare socket client, because on a small machine
 * a full HTTP client would take more of the CPU than the server under test.
 * @param {number} port
 * @param {Round} round
 */
export async function measureRoute(port, round) {
  const sockets = Array.from({ length: round.callers }, () =>
    connect({ host: '127.0.0.1', port, noDelay: true }),
  );
  await Promise.all(sockets.map((socket) => once(socket, 'connect')));
  /** @type {Connection[]} */
  const idle = sockets.map((socket) => {
    /** @type {Connection} */
    const connection = { socket, resolve() {}, reject() {} };
    socket.on('data', (chunk) => {
      idle.push(connection);
      if (chunk.toString('latin1', 9, 12) === '200') connection.resolve();
      else connection.reject(new Error(`Unexpected response: ${chunk.toString()}`));
    });
    return connection;
  });
  const get = () =>
    new Promise((resolve, reject) => {
      const connection = /** @type {Connection} */ (idle.pop());
      connection.resolve = resolve;
      connection.reject = reject;
      connection.socket.write(request());
    });
  // On loopback a write pays for waking its reader, which a server with remote clients is spared.
  // That would tax a route that answers one by one, and not one that answers in batches. So this
  // process never waits on its sockets: it looks at them between short pauses.
  let polling = setImmediate(function poll() {
    pause(PAUSE_MS);
    polling = setImmediate(poll);
  });
  try {
    // A busy server accepts one connection a turn of its event loop, so all are in use before it is.
    await Promise.all(sockets.map(get));
    return await measure(get, round);
  } finally {
    clearImmediate(polling);
    for (const socket of sockets) socket.destroy();
  }
}
