import { once } from 'node:events';
import { Inject, UseFilters, UseGuards } from '@nestjs/common';
import { WsAdapter } from '@nestjs/platform-ws';
import { SubscribeMessage, WebSocketGateway } from '@nestjs/websockets';
import { RateLimited } from 'nestjs-interlock';
import { io } from 'socket.io-client';
import { WebSocket } from 'ws';
import { PLATFORMS, serve, sharedRedis } from '../rate-limit/support.js';
import { onCleanup } from '../support/cleanup.js';
import { expectNoDetails, FAILURES, Failures } from './failures.js';

const server = sharedRedis();
const one = { limit: 1, window: '1m' };
const ok = { event: 'ok', data: 'ok' };
const signIn = {
  canActivate: (context) => Boolean((context.getArgByIndex(0).user = context.getArgByIndex(1))),
};

@WebSocketGateway()
class Gateway {
  constructor(@Inject(Failures) private readonly failures: Failures) {}

  @SubscribeMessage('plain') plain() {
    return ok;
  }
  @SubscribeMessage('once') @RateLimited(one) once() {
    return ok;
  }
  @SubscribeMessage('user')
  @UseGuards(signIn)
  @RateLimited({ ...one, byRequest: (client) => client.user })
  user() {
    return ok;
  }
  @SubscribeMessage('order')
  @UseGuards(signIn)
  @RateLimited({ ...one, count: 'successes' })
  order(_client, item) {
    if (item === 'bad') throw new Error('bad');
    return ok;
  }
  @SubscribeMessage('fail') fail(_client, kind) {
    return this.failures.cause(kind);
  }
  @SubscribeMessage('filtered')
  @UseFilters({ catch: (error, host) => host.getArgByIndex(0).emit('ok', error.code) })
  filtered() {
    return this.failures.cause('busy');
  }
}

/** Each client gives a function that sends a message and resolves with the next one back. */
async function socketIo(url, extraHeaders = {}) {
  const client = io(url, { transports: ['websocket'], forceNew: true, extraHeaders });
  onCleanup(() => client.close());
  return (event, data?) =>
    new Promise<any>((resolve) => {
      client.offAny().onAny((_, reply) => resolve(reply));
      client.emit(event, data);
    });
}

async function plainWs(url) {
  const client = new WebSocket(url.replace('http', 'ws'));
  onCleanup(() => client.terminate());
  await once(client, 'open');
  return async (event, data?) => {
    client.send(JSON.stringify({ event, data }));
    return JSON.parse((await once(client, 'message'))[0]).data;
  };
}

async function codes(send, event, ...payloads) {
  const seen = [];
  for (const data of payloads) seen.push(await send(event, data));
  return seen.map((reply) => reply.code ?? reply.status ?? reply);
}

const providers = [Gateway, Failures];

describe.each([
  ['Socket.IO', socketIo, undefined],
  ['ws', plainWs, (app) => app.useWebSocketAdapter(new WsAdapter(app))],
])('with %s', (_, connect, configure) => {
  test('a limit counts per address across connections, or by the client', async () => {
    const { url } = await serve(server, { providers, configure });
    const [first, second] = [await connect(url), await connect(url)];
    expect([await first('once'), (await second('once')).code]).toEqual(['ok', 'RATE_LIMITED']);
    expect(await codes(first, 'user', 'a', 'a', 'b')).toEqual(['ok', 'RATE_LIMITED', 'ok']);
  });

  test('a global limit counts each message once', async () => {
    const options = { rateLimit: { global: [{ limit: 2, window: '1m' }] } };
    const send = await connect((await serve(server, { providers, configure, options })).url);
    expect(await codes(send, 'plain', 1, 2, 3)).toEqual(['ok', 'ok', 'RATE_LIMITED']);
  });

  test("a provider's errors arrive as exception events", async () => {
    const send = await connect((await serve(server, { providers, configure })).url);
    for (const [kind, body] of FAILURES) {
      const reply = await send('fail', kind);
      expect(reply).toEqual({ status: 'error', ...body, cause: { pattern: 'fail' } });
      expectNoDetails(reply);
    }
  });
});

describe.each(PLATFORMS)('on %s', (platform) => {
  test.each([
    ['loopback', 'ok'],
    [false, 'RATE_LIMITED'],
  ])('with proxies trusted: %s, another forwarded address gets %s', async (trustProxy, second) => {
    const { url } = await serve(server, { platform, trustProxy, providers });
    const from = async (address) =>
      codes(await socketIo(url, { 'x-forwarded-for': address }), 'once', 1);
    expect([await from('192.0.2.1'), await from('192.0.2.2')]).toEqual([['ok'], [second]]);
  });
});

test('neither a refused nor a failed message counts as a success', async () => {
  const send = await socketIo((await serve(server, { providers })).url);
  const orders = await codes(send, 'order', '', 'bad', 'x', 'x');
  expect(orders).toEqual(['error', 'error', 'ok', 'RATE_LIMITED']);
});

test("a gateway's own filter wins, and the app's HTTP filter stays out", async () => {
  const configure = (app) => app.useGlobalFilters({ catch: () => JSON.parse('{') });
  const send = await socketIo((await serve(server, { providers, configure })).url);
  expect(await send('filtered')).toBe('LOCK_TIMEOUT');
  expect(await send('fail', 'busy')).toMatchObject({ status: 'error', code: 'LOCK_TIMEOUT' });
});
