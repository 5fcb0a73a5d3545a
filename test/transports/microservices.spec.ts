import { fileURLToPath } from 'node:url';
import { Controller, Inject } from '@nestjs/common';
import { APP_FILTER, NestFactory } from '@nestjs/core';
import {
  ClientProxyFactory,
  EventPattern,
  GrpcMethod,
  MessagePattern,
  Transport,
} from '@nestjs/microservices';
import { RateLimited } from 'nestjs-interlock';
import { firstValueFrom, throwError } from 'rxjs';
import { freePort } from '../../scripts/redis-server.js';
import { serve, sharedRedis } from '../rate-limit/support.js';
import { rootModule } from '../support/app.js';
import { onCleanup } from '../support/cleanup.js';
import { failureOf, until } from '../support/waiting.js';
import { expectNoDetails, FAILURES, Failures } from './failures.js';

const server = sharedRedis();
const one = { limit: 1, window: '1m' };

@Controller()
class Messages {
  seen = [];

  constructor(@Inject(Failures) private readonly failures: Failures) {}

  @MessagePattern('plain') plain() {
    return 'ok';
  }
  @MessagePattern('once') @RateLimited(one) once() {
    return 'ok';
  }
  @RateLimited({ ...one, byRequest: (message) => message.tenant })
  @MessagePattern('tenant')
  tenant() {
    return 'ok';
  }
  @MessagePattern('login')
  @RateLimited({ ...one, count: 'failures' })
  login(password) {
    if (password !== 'right') throw new Error('wrong');
    return 'ok';
  }
  @EventPattern('event') @RateLimited({ ...one, by: (id) => id }) async event(id) {
    this.seen.push(id);
  }
  @MessagePattern('fail') fail(kind) {
    return this.failures.cause(kind);
  }
}

async function listen(
  kind,
  transport,
  { options = {}, controllers = [Messages], providers = [] }: any,
) {
  const metadata = { controllers, providers: [Failures, ...providers] };
  if (kind === 'standalone') {
    const root = rootModule({ redis: server.url, ...options }, metadata);
    const app = await NestFactory.createMicroservice(root, { ...transport, logger: false });
    onCleanup(() => app.close());
    await app.listen();
    return app;
  }
  const configure = (app) => {
    app.connectMicroservice(transport, { inheritAppConfig: kind === 'inheriting hybrid' });
    return app.startAllMicroservices();
  };
  return (await serve(server, { options, configure, ...metadata })).app;
}

async function start(kind, settings = {}) {
  const tcp: any = {
    transport: Transport.TCP,
    options: { host: '127.0.0.1', port: await freePort() },
  };
  const app = await listen(kind, tcp, settings);
  const client = ClientProxyFactory.create(tcp);
  onCleanup(() => client.close());
  const send = (pattern, data) =>
    firstValueFrom(client.send(pattern, data)).catch((error) => error);
  const codes = async (pattern, ...messages) => {
    const seen = [];
    for (const message of messages) seen.push(await send(pattern, message));
    return seen.map((reply) => reply.code ?? reply.status ?? reply);
  };
  return { app, client, send, codes };
}

describe.each(['standalone', 'hybrid', 'inheriting hybrid'])('%s', (kind) => {
  test('messages and events are limited', async () => {
    const { app, client, codes } = await start(kind);
    expect(await codes('once', 1, 2)).toEqual(['ok', 'RATE_LIMITED']);
    const tenants = ['a', 'a', 'b', undefined].map((tenant) => ({ tenant }));
    expect(await codes('tenant', ...tenants)).toEqual(['ok', 'RATE_LIMITED', 'ok', 'INVALID_KEY']);
    const logins = await codes('login', 'right', 'right', 'x', 'right');
    expect(logins).toEqual(['ok', 'ok', 'error', 'RATE_LIMITED']);
    for (const id of 'aab') await firstValueFrom(client.emit('event', id));
    await until(() => app.get(Messages).seen.includes('b'));
    expect(app.get(Messages).seen).toEqual(['a', 'b']);
  });

  test('a global limit counts each message once', async () => {
    const options = { rateLimit: { global: [{ limit: 2, window: '1m' }] } };
    const { codes } = await start(kind, { options });
    expect(await codes('plain', 1, 2, 3)).toEqual(['ok', 'ok', 'RATE_LIMITED']);
  });

  test("a provider's errors reach the client", async () => {
    const { send } = await start(kind);
    for (const [name, body] of FAILURES) {
      const reply = await send('fail', name);
      expect(reply).toEqual({ status: 'error', ...body });
      expectNoDetails(reply);
    }
  });

  test("the app's global filter wins wherever Nest applies it", async () => {
    const useValue = { catch: () => throwError(() => ({ code: 'OWN' })) };
    const { codes } = await start(kind, { providers: [{ provide: APP_FILTER, useValue }] });
    const denial = kind === 'hybrid' ? 'RATE_LIMITED' : 'OWN';
    expect(await codes('fail', 'limit')).toEqual([denial]);
    expect(await codes('once', 1, 2)).toEqual(['ok', denial]);
  });
});

test('gRPC clients get a status code, and the details as metadata', async () => {
  @Controller()
  class Shop {
    constructor(@Inject(Failures) private readonly failures: Failures) {}

    @GrpcMethod('Shop', 'Fail') fail({ text }) {
      return this.failures.cause(text);
    }
  }
  const protoPath = fileURLToPath(new URL('shop.proto', import.meta.url));
  const options = {
    url: `127.0.0.1:${await freePort()}`,
    package: 'shop',
    protoPath,
    channelOptions: { 'grpc.enable_http_proxy': 0 },
  };
  const grpc: any = { transport: Transport.GRPC, options };
  await listen('standalone', grpc, { controllers: [Shop] });
  const client: any = ClientProxyFactory.create(grpc);
  onCleanup(() => client.close());
  const fail = (text) => failureOf(firstValueFrom(client.getService('Shop').fail({ text })));
  const denial = await fail('limit');
  expect(denial).toMatchObject({ code: 8, details: 'Too many requests' });
  expect(denial.metadata.getMap()).toMatchObject({
    code: 'RATE_LIMITED',
    'retry-after-ms': expect.any(String),
  });
  expect(await fail('lost')).toMatchObject({ code: 13, details: 'Internal server error' });
});
