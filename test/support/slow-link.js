import { once } from 'node:events';
import { connect, createServer } from 'node:net';

/** @import { AddressInfo, Socket } from 'node:net' */

/**
 * Puts a server at a distance: a proxy on loopback that holds each byte for half of `roundTripMs`,
 * in either direction.
 * @param {{ host: string, port: number }} target
 * @param {number} roundTripMs
 * @param {(send: () => void, ms: number) => unknown} delay Node's timers take at least a millisecond
 */
export async function startSlowLink({ host, port }, roundTripMs, delay = setTimeout) {
  /** @type {Set<Socket>} */
  const sockets = new Set();
  /** @param {Socket} from @param {Socket} to */
  const relay = (from, to) => {
    sockets.add(from);
    from.on('data', (chunk) => delay(() => to.write(chunk), roundTripMs / 2));
    from.on('error', () => {}).on('close', () => sockets.delete(from) && to.destroy());
  };
  const server = createServer({ noDelay: true }, (client) => {
    const redis = connect({ host, port, noDelay: true });
    relay(client, redis);
    relay(redis, client);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return {
    url: `redis://127.0.0.1:${/** @type {AddressInfo} */ (server.address()).port}`,
    stop() {
      for (const socket of sockets) socket.destroy();
      server.close();
    },
  };
}
