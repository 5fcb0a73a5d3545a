import { ApolloDriver } from '@nestjs/apollo';
import { Inject } from '@nestjs/common';
import {
  Args,
  GraphQLModule,
  Mutation,
  Query,
  ResolveField,
  Resolver,
  Subscription,
} from '@nestjs/graphql';
import { createClient } from 'graphql-ws';
import { currentLock, Locked, RateLimited } from 'nestjs-interlock';
import { WebSocket } from 'ws';
import { serve, sharedRedis } from '../rate-limit/support.js';
import { onCleanup } from '../support/cleanup.js';
import { expectNoDetails, FAILURES, Failures } from './failures.js';

const server = sharedRedis();
const once = { limit: 1, window: '1m' };
const typeDefs = `
  type Item { fail(kind: String): String, price(currency: String): String, own: String }
  type Query { hello: String, mine: String, item: Item, fail(kind: String): String }
  type Mutation { login(good: Boolean): String }
  type Subscription { ticks: Int }`;

@Resolver('Item')
class Items {
  constructor(@Inject(Failures) private readonly failures: Failures) {}

  @Query() @RateLimited(once) hello() {
    return 'hi';
  }
  @RateLimited({ ...once, byRequest: (request) => request.headers['x-user'] }) @Query() mine() {
    return 'mine';
  }
  @Query() item() {
    return {};
  }
  @Query('fail') failAtRoot(@Args('kind') kind) {
    return this.failures.cause(kind);
  }
  @ResolveField('fail') failInField(@Args('kind') kind) {
    return this.failures.cause(kind);
  }
  @ResolveField()
  @RateLimited({ ...once, by: (currency) => currency })
  async price(@Args('currency') currency) {
    return currency;
  }
  @Mutation()
  @RateLimited({ ...once, count: 'failures' })
  login(@Args('good') good) {
    if (!good) throw new Error('wrong');
    return 'in';
  }
  @Subscription()
  @RateLimited(once)
  async *ticks() {
    yield { ticks: 1 };
  }
}

async function start({ graphql = {}, providers = [], ...rest }: any = {}) {
  const module = GraphQLModule.forRoot({
    driver: ApolloDriver,
    typeDefs,
    subscriptions: { 'graphql-ws': true },
    includeStacktraceInErrorResponses: true,
    ...graphql,
  });
  const { url } = await serve(server, {
    imports: [module],
    providers: [Items, Failures, ...providers],
    ...rest,
  });
  const send = async (query, headers = {}) => {
    const response = await fetch(`${url}/graphql`, {
      method: 'POST',
      headers: { 'content-type': 'application/json', ...headers },
      body: JSON.stringify({ query }),
    });
    return { ...((await response.json()) as any), headers: Object.fromEntries(response.headers) };
  };
  const codes = async (...queries) => {
    const seen = [];
    for (const query of queries) seen.push((await send(query)).errors?.[0].extensions.code ?? 'ok');
    return seen;
  };
  return { url, send, codes };
}

test('a query is limited per address or by its request, with headers', async () => {
  const { send } = await start();
  expect(await send('{ hello }')).toMatchObject({
    data: { hello: 'hi' },
    headers: { 'x-ratelimit-remaining': '0' },
  });
  expect(await send('{ hello }')).toMatchObject({
    errors: [{ message: 'Too many requests', extensions: { code: 'RATE_LIMITED' } }],
    headers: { 'retry-after': expect.any(String) },
  });
  const aliased = await send('{ a: mine b: mine }', { 'x-user': 'a' });
  expect(aliased.data).toEqual({ a: 'mine', b: null });
  expect((await send('{ mine }', { 'x-user': 'b' })).data).toEqual({ mine: 'mine' });
});

test('a mutation counts failures by its error, whatever the status', async () => {
  const { codes } = await start();
  const [good, bad] = [true, false].map((value) => `mutation { login(good: ${value}) }`);
  expect(await codes(good, good, bad, good)).toEqual([
    'ok',
    'ok',
    'INTERNAL_SERVER_ERROR',
    'RATE_LIMITED',
  ]);
});

test('a subscription is limited by the address that the framework trusts', async () => {
  const { url } = await start({ trustProxy: 'loopback' });
  const subscribe = (address) => {
    class Forwarded extends WebSocket {
      constructor(to, protocol) {
        super(to, protocol, { headers: { 'x-forwarded-for': address } });
      }
    }
    const client = createClient({
      url: `${url.replace('http', 'ws')}/graphql`,
      webSocketImpl: Forwarded,
    });
    onCleanup(() => client.dispose());
    return new Promise((resolve) => {
      const error = (errors) => resolve({ errors });
      client.subscribe(
        { query: 'subscription { ticks }' },
        { next: resolve, error, complete() {} },
      );
    });
  };
  expect(await subscribe('192.0.2.1')).toEqual({ data: { ticks: 1 } });
  expect(await subscribe('192.0.2.1')).toMatchObject({
    errors: [{ extensions: { code: 'RATE_LIMITED' } }],
  });
  expect(await subscribe('192.0.2.2')).toEqual({ data: { ticks: 1 } });
});

test('a global limit counts root fields, and a field has only its own', async () => {
  const options = { rateLimit: { global: [{ limit: 3, window: '1m' }] } };
  const { codes } = await start({ options, graphql: { fieldResolverEnhancers: ['guards'] } });
  const prices = 'aabc'.split('').map((currency) => `{ item { price(currency: "${currency}") } }`);
  expect(await codes(...prices)).toEqual(['ok', 'RATE_LIMITED', 'ok', 'RATE_LIMITED']);
});

test("a limit on a field's request works where guards run, and else fails the boot", async () => {
  @Resolver('Item')
  class Own {
    @ResolveField() @RateLimited(once) own() {
      return 'own';
    }
  }
  await expect(start({ providers: [Own] })).rejects.toThrow(/Own.own: .*fieldResolverEnhancers/);
  const providers = [{ provide: Own, useFactory: () => new Own() }];
  const { codes } = await start({ providers, graphql: { fieldResolverEnhancers: ['guards'] } });
  expect(await codes('{ item { own } }', '{ item { own } }')).toEqual(['ok', 'RATE_LIMITED']);
});

test("a lock on a field's request works where interceptors run, and else fails the boot", async () => {
  @Resolver('Item')
  class Own {
    @ResolveField()
    @Locked('own', { byRequest: (request) => request.headers['x-user'] })
    async own() {
      return currentLock().key;
    }
  }
  await expect(start({ providers: [Own] })).rejects.toThrow(/Own.own.*byRequest/);
  const { send } = await start({
    providers: [Own],
    graphql: { fieldResolverEnhancers: ['interceptors'] },
  });
  expect((await send('{ item { own } }', { 'x-user': 'a' })).data).toEqual({
    item: { own: 'own:a' },
  });
});

const passOn = (how) => (app) => app.useGlobalFilters({ catch: how });

test.each([
  ['a root resolver', (field) => `{ ${field} }`, undefined],
  ['a field resolver', (field) => `{ item { ${field} } }`, undefined],
  ['a filter that returns it', (field) => `{ ${field} }`, passOn((error) => error)],
  [
    'a filter that rejects with it',
    (field) => `{ ${field} }`,
    passOn((error) => Promise.reject(error)),
  ],
])('an error from %s shows its code and no details', async (_, query, configure) => {
  const { send } = await start({ configure });
  for (const [kind, { message, ...extensions }] of FAILURES) {
    const { errors } = await send(query(`fail(kind: "${kind}")`));
    expect(errors).toMatchObject([{ message, extensions }]);
    expectNoDetails(errors);
  }
});

test("the app's own filter wins", async () => {
  const { send } = await start({ configure: passOn((error) => `handled ${error.code}`) });
  expect((await send('{ fail(kind: "busy") }')).data).toEqual({ fail: 'handled LOCK_TIMEOUT' });
});
