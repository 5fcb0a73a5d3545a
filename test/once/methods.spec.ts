import { ApolloDriver } from '@nestjs/apollo';
import {
  ClassSerializerInterceptor,
  Controller,
  Get,
  Injectable,
  NotFoundException,
  UseInterceptors,
} from '@nestjs/common';
import { NestFactory, Reflector } from '@nestjs/core';
import { Args, GraphQLISODateTime, GraphQLModule, Mutation, Resolver } from '@nestjs/graphql';
import { ClientProxyFactory, MessagePattern, Transport } from '@nestjs/microservices';
import { WsAdapter } from '@nestjs/platform-ws';
import { MessageBody, SubscribeMessage, WebSocketGateway } from '@nestjs/websockets';
import {
  Idempotent,
  Locked,
  LockLostError,
  LockService,
  RateLimited,
  RateLimitService,
} from 'nestjs-interlock';
import { firstValueFrom, lastValueFrom, of, toArray } from 'rxjs';
import { WebSocket } from 'ws';
import { freePort } from '../../scripts/redis-server.js';
import { rootModule, startApp, startHttpApp } from '../support/app.js';
import { onCleanup } from '../support/cleanup.js';
import { startRedis } from '../support/servers.js';
import { failureOf, until } from '../support/waiting.js';

let redis;
let runs: number;
beforeAll(async () => (redis = await startRedis()));
beforeEach(async () => {
  runs = 0;
  await redis.client.flushall();
});

const by = (event) => event.id;

describe('on a plain method', () => {
  class Handler {
    @Idempotent({ by }) async handle(event) {
      if (event.fails) throw new Error(`run ${++runs}`);
      return ++runs;
    }
  }
  @Injectable()
  class Mailer extends Handler {
    @Idempotent({ by, scope: (event) => event.tenant, fingerprint: (event) => event.amount })
    async scoped(_event) {
      return ++runs;
    }
    @Idempotent({ by, name: 'shared', scope: (event) => event.scope }) async parts(_event) {
      return ++runs;
    }
    @Idempotent({ by }) stream(_event) {
      return of(++runs, 'more');
    }
    @Idempotent({ by }) @Locked('m', { wait: 0, onBusy: 'skip' }) async locked(event) {
      await event.during?.();
      return ++runs;
    }
  }
  @Injectable()
  class Ledger extends Handler {}

  async function start() {
    const app = await startApp({ redis: redis.url }, { providers: [Mailer, Ledger] });
    return { mailer: app.get(Mailer), ledger: app.get(Ledger), locks: app.get(LockService) };
  }

  test('each handler of an event runs once, and again after an error', async () => {
    const { mailer, ledger } = await start();
    expect((await failureOf(mailer.handle({ id: 1, fails: true }))).message).toBe('run 1');
    const results = [];
    for (const each of [mailer, ledger, mailer, ledger]) results.push(await each.handle({ id: 1 }));
    expect(results).toEqual([2, 3, 2, 3]);
    expect(await failureOf(mailer.handle({}))).toMatchObject({ code: 'INVALID_KEY' });
  });

  test('scope and fingerprint get its arguments', async () => {
    const { mailer } = await start();
    const send = (tenant, amount) => mailer.scoped({ id: 1, tenant, amount });
    expect([await send('a', 5), await send('b', 5), await send('a', 5)]).toEqual([1, 2, 1]);
    expect(await failureOf(send('a', 6))).toMatchObject({ code: 'ID_REUSED' });
  });

  test("parts cannot be shifted from key to scope to get another's result", async () => {
    const { mailer } = await start();
    await mailer.parts({ scope: ['org', 'ann'], id: 'k' });
    const error = await failureOf(mailer.parts({ scope: 'org', id: ['ann', 'k'] }));
    expect(error).toMatchObject({ code: 'ID_REUSED' });
  });

  test('an Observable reaches its first subscriber, and is not made again', async () => {
    const { mailer } = await start();
    expect(await lastValueFrom(mailer.stream({ id: 1 }).pipe(toArray()))).toEqual([1, 'more']);
    const error = await failureOf(lastValueFrom(mailer.stream({ id: 1 })));
    expect([error.code, runs]).toEqual(['RESULT_NOT_KEPT', 1]);
  });

  test('a call that its lock skips is not recorded, and one that loses its lock is', async () => {
    const { mailer, locks } = await start();
    expect(await locks.withLock('m', () => mailer.locked({ id: 1 }))).toBeUndefined();
    const error = await failureOf(mailer.locked({ id: 1, during: () => locks.forceRelease('m') }));
    expect(error).toBeInstanceOf(LockLostError);
    expect([await mailer.locked({ id: 1 }), runs]).toEqual([1, 1]);
  });
});

test('a resolver replays its result with its dates, and its error', async () => {
  @Resolver()
  class Payments {
    @Mutation()
    @Idempotent({ scope: (request) => request.headers['x-user'] })
    async pay(@Args('cents') cents) {
      runs++;
      if (cents === 0) throw new NotFoundException('No card');
      return { run: runs, at: new Date(0) };
    }
  }
  const typeDefs = `scalar Time type Query { a: Int }
    type Paid { run: Int!, at: Time! } type Mutation { pay(cents: Int): Paid }`;
  const resolvers = { Time: GraphQLISODateTime };
  const imports = [GraphQLModule.forRoot({ driver: ApolloDriver, typeDefs, resolvers })];
  const { url } = await startHttpApp({ redis: redis.url }, { imports, providers: [Payments] });
  const pay = async (cents, user, key = 'k') => {
    const response = await fetch(`${url}/graphql`, {
      method: 'POST',
      headers: { 'content-type': 'application/json', 'x-user': user, 'idempotency-key': key },
      body: JSON.stringify({ query: `mutation { pay(cents: ${cents}) { run at } }` }),
    });
    const { data, errors } = (await response.json()) as any;
    return data.pay ?? `${errors[0].extensions.code} ${errors[0].message}`;
  };
  const paid = { run: 1, at: '1970-01-01T00:00:00.000Z' };
  expect([await pay(5, 'ann'), await pay(5, 'ann')]).toEqual([paid, paid]);
  expect(await pay(5, 'bob')).toMatchObject({ run: 2 });
  expect(await pay(6, 'ann')).toMatch(/^ID_REUSED/);
  expect(await pay(5, 'ann', 'a b')).toMatch(/^INVALID_IDEMPOTENCY_KEY The Idempotency-Key/);
  const declined = await pay(0, 'eve');
  expect([await pay(0, 'eve'), runs]).toEqual([declined, 3]);
});

test.each(['global', 'decorator'])(
  'a result is not replayed with a field that a %s serializer hides',
  async (place) => {
    class User {
      name = 'Ada';
      hash = 'secret';
    }
    class Order {
      at = new Date(0);
      constructor(readonly buyer?: User) {}
    }
    // Does what class-transformer does for an @Exclude() on User's hash.
    const hide = (_, value) => (value instanceof User ? { name: value.name } : value);
    const transformerPackage: any = { classToPlain: (it) => JSON.parse(JSON.stringify(it, hide)) };
    const serializer = new ClassSerializerInterceptor(new Reflector(), { transformerPackage });
    @Controller()
    @UseInterceptors(...(place === 'decorator' ? [serializer] : []))
    class Orders {
      @Idempotent({ by: String }) async place(withBuyer: boolean) {
        return new Order(withBuyer ? new User() : undefined);
      }
    }
    const configure = (app) => place === 'global' && app.useGlobalInterceptors(serializer);
    const { app } = await startHttpApp({ redis: redis.url }, { controllers: [Orders], configure });
    const orders = app.get(Orders);
    await Promise.all([orders.place(true), orders.place(false)]);
    expect((await failureOf(orders.place(true))).code).toBe('RESULT_NOT_KEPT');
    expect(await orders.place(false)).toEqual({ at: '1970-01-01T00:00:00.000Z' });
  },
);

test('a message handler runs once, and its repeats cost 1 against a limit', async () => {
  const budget = { name: 'tokens', limit: 1000, window: '1h' } as const;
  @Controller()
  class Messages {
    @MessagePattern('paid')
    @Idempotent({ by })
    @RateLimited({ ...budget, cost: 100, byRequest: () => 'a' })
    async paid(_event) {
      return { run: ++runs };
    }
  }
  const options = { host: '127.0.0.1', port: await freePort() };
  const transport = { transport: Transport.TCP, options } as const;
  const root = rootModule({ redis: redis.url }, { controllers: [Messages] });
  const app = await NestFactory.createMicroservice(root, { ...transport, logger: false });
  const client = ClientProxyFactory.create(transport);
  onCleanup(() => app.close());
  onCleanup(() => client.close());
  await app.listen();
  const replies = [1, 1, 1].map((id) => firstValueFrom(client.send('paid', { id })));
  expect(await Promise.all(replies)).toEqual(Array(3).fill({ run: 1 }));
  await until(async () => (await app.get(RateLimitService).peek(budget, 'a')).remaining === 898);
});

test("a gateway keeps each client's keys apart", async () => {
  @WebSocketGateway()
  class Bids {
    handleConnection(client, request) {
      client.user = request.headers['x-user'];
    }
    @SubscribeMessage('bid')
    @Idempotent({ by, scope: (client) => client.user })
    async bid(@MessageBody() _bid) {
      return ++runs;
    }
  }
  const configure = (app) => app.useWebSocketAdapter(new WsAdapter(app));
  const { url } = await startHttpApp({ redis: redis.url }, { providers: [Bids], configure });
  const replies = [];
  for (const [i, user] of ['ann', 'bob', 'ann'].entries()) {
    const socket = new WebSocket(url, { headers: { 'x-user': user } });
    onCleanup(() => socket.terminate());
    socket.on('open', () => socket.send(JSON.stringify({ event: 'bid', data: { id: 1 } })));
    socket.on('message', (text) => replies.push(Number(text)));
    await until(() => replies.length > i);
  }
  expect(replies).toEqual([1, 2, 1]);
});

describe('the boot fails', () => {
  const boot = (...controllers) => failureOf(startApp({ redis: redis.url }, { controllers }));
  const classWith = (...decorators) => {
    @Controller()
    class Orders {
      async place() {}
    }
    const descriptor = Object.getOwnPropertyDescriptor(Orders.prototype, 'place');
    const decorated = Reflect.decorate(decorators, Orders.prototype, 'place', descriptor);
    Object.defineProperty(Orders.prototype, 'place', decorated);
    return Orders;
  };

  test.each([
    [Get(), undefined, 'needs "scope"'],
    [Get(), { by }, 'needs "scope"'],
    [SubscribeMessage('m'), { by }, 'needs "scope"'],
    [Get(), { scope: 'user' }, '"scope" must be a function or false'],
    [Get(), { scope: false, by: undefined }, '"by" must be a function'],
    [Get(), { scope: false, by, required: false }, '"by" does not go with "required"'],
    [Get(), { scope: false, header: 'a b' }, '"header" must be'],
    [Get(), { scope: false, ttl: 1 }, 'unknown option "ttl"'],
    [MessagePattern('m'), { scope: false }, 'needs "by"'],
    [() => {}, {}, 'needs "by"'],
  ])('for bad options (%#)', async (handler, options, message) => {
    expect((await boot(classWith(handler, Idempotent(options as any)))).message).toContain(message);
  });

  test('for two classes of one name, unless they name their records', async () => {
    const twins = [1, 2].map(() => classWith(Idempotent({ by })));
    expect((await boot(...twins)).message).toContain('Orders.place: two classes have this name');
    const controllers = ['a', 'b'].map((name) => classWith(Idempotent({ by, name })));
    await startApp({ redis: redis.url }, { controllers });
  });
});
