import { RateLimitService } from 'nestjs-interlock';
import { ChatService, Model } from '../../recipes/generated/chat.service.js';
import { Catalog, ProductsService } from '../../recipes/generated/products.service.js';
import { atOnce, statusOf, tally, twoInstances } from '../../recipes/support.js';
import { until } from '../../support/waiting.js';
import { startInstance } from './support.js';

async function startCache() {
  const queries = [];
  const useValue = { load: async (id) => (queries.push(id), { id, cents: 5 }) };
  return { queries, ...(await twoInstances(ProductsService, [{ provide: Catalog, useValue }])) };
}

test('when the process that fills the cache dies, one waiter takes over for all', async () => {
  const { server, services, queries } = await startCache();
  const doomed = await startInstance({ RECIPE: 'cache', REDIS_URL: server.url });
  await doomed.message('paused');
  const products = atOnce(200, (i) => services[i % 2].get('tea'));
  doomed.child.kill('SIGKILL');
  expect([await products, queries]).toEqual([Array(200).fill({ id: 'tea', cents: 5 }), ['tea']]);
});

test('while Redis is down, no miss reaches the database', async () => {
  const { proxy, services, queries } = await startCache();
  proxy.refuse();
  const statuses = await atOnce(20, (i) => statusOf(services[i % 2].get('tea')));
  expect([tally(statuses), queries]).toEqual([{ 503: 20 }, []]);
});

test('if Redis goes down during a call to the model, the text arrives and the estimate stands', async () => {
  let calls = 0;
  const complete = async () => (calls++, proxy.refuse(), { text: 'hello', tokens: 10 });
  const { proxy, services, apps } = await twoInstances(ChatService, [
    { provide: Model, useValue: { complete } },
  ]);
  expect(await services[0].reply('acme', 'hi')).toBe('hello');
  expect([await statusOf(services[1].reply('acme', 'hi')), calls]).toEqual([503, 1]);

  proxy.heal();
  const budget = { name: 'tokens', limit: 100_000, window: { calendar: 'month' } } as const;
  const limiter = apps[0].get(RateLimitService);
  const { remaining } = await until(() => limiter.peek(budget, 'acme').catch(() => undefined));
  expect(remaining).toBe(100_000 - 1002);
});
