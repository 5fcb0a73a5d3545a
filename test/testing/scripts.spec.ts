import { GoneException, Injectable } from '@nestjs/common';
import {
  AtomicScript,
  defineScript,
  IdempotencyError,
  key,
  RedisUnavailableError,
  ScriptError,
  ScriptReply,
  ScriptService,
} from 'nestjs-interlock';
import { failureOf } from '../support/waiting.js';
import { compile } from './support.js';

const errors = { SOLD_OUT: () => new GoneException() };
const buy = defineScript({ name: 'buy', lua: 'return 1', parse: Number, errors });
const restock = defineScript({ name: 'restock', lua: 'return 1' });

@Injectable()
class Shop {
  @AtomicScript(buy, { keys: (sku) => [key`stock:${sku}`], args: () => [1], onFailure: restock })
  async order(sku, @ScriptReply() left?) {
    if (sku === 'broken') throw new Error('no courier');
    return left;
  }
}

async function start() {
  const { module, tester } = await compile({ providers: [Shop] });
  return {
    shop: module.get(Shop),
    service: module.get(ScriptService),
    scripts: tester.scripts,
    tester,
  };
}

test("a stub's answer goes through parse and errors, and runs are recorded", async () => {
  const { shop, scripts } = await start();
  scripts.stub(buy, '41');
  expect(await shop.order('a:b')).toBe(41);
  expect(scripts.calls).toEqual([{ name: 'buy', keys: ['stock:a%3Ab'], args: [1] }]);
  scripts.stub(buy, { err: 'SOLD_OUT' });
  expect(await failureOf(shop.order('a'))).toBeInstanceOf(GoneException);
  scripts.stub('buy', () => ({ err: 'WRONGTYPE' }));
  expect(await failureOf(shop.order('a'))).toBeInstanceOf(ScriptError);
  scripts.stub(buy, () => {
    throw new RedisUnavailableError('unknown', 'a test');
  });
  expect(await failureOf(shop.order('a'))).toBeInstanceOf(RedisUnavailableError);
});

test('onFailure runs when the method throws', async () => {
  const { shop, scripts } = await start();
  scripts.stub(buy, 1);
  scripts.stub(restock, null);
  await expect(shop.order('broken')).rejects.toThrow('no courier');
  expect(scripts.calls.map(({ name }) => name)).toEqual(['buy', 'restock']);
});

test('a script with no stub, also after a reset, is an error that names the fix', async () => {
  const { shop, service, scripts, tester } = await start();
  scripts.stub(buy, 1);
  tester.reset();
  await expect(shop.order('a')).rejects.toThrow("tester.scripts.stub('buy', reply)");
  await expect(service.compareAndSet('k', 'a', 'b')).rejects.toThrow('interlock:compare-and-set');
  scripts.stub('interlock:compare-and-set', 1);
  expect(await service.compareAndSet('k', 'a', 'b')).toBe(true);
});

test.each([[undefined], [true], [1.5], [{ left: 1 }], [[1, undefined]], [Promise.resolve(1)]])(
  'a reply that Redis cannot give is refused: %p',
  async (reply: any) => {
    const { shop, scripts } = await start();
    expect(() => scripts.stub(buy, reply)).toThrow('The stub of "buy": "reply" must be');
    scripts.stub(buy, () => reply);
    await expect(shop.order('a')).rejects.toThrow('The stub of "buy": "reply" must be');
  },
);

test('runOnce replays a success, forgets a failure, and refuses other arguments', async () => {
  const { service, scripts } = await start();
  const once = (id, args, keys = ['k']) => service.runOnce(buy, id, { keys, args });
  scripts.stub(buy, { err: 'SOLD_OUT' });
  expect(await failureOf(once('a', [1]))).toBeInstanceOf(GoneException);
  scripts.stub(buy, () => scripts.calls.length);
  expect(await once('a', [1])).toEqual({ reply: 2, replayed: false });
  expect(await once('a', ['1'])).toEqual({ reply: 2, replayed: true });
  expect(await failureOf(once('a', [2]))).toBeInstanceOf(IdempotencyError);
  expect(await once('b', [1])).toEqual({ reply: 3, replayed: false });
  expect(await once('a', [1], ['other'])).toEqual({ reply: 4, replayed: false });
});
