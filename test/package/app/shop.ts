import { GoneException, Injectable } from '@nestjs/common';
import {
  AtomicScript,
  defineScript,
  key,
  Locked,
  RateLimited,
  ScriptReply,
} from 'nestjs-interlock';

export const take = defineScript({
  name: 'take',
  lua: `local left = redis.call('DECR', KEYS[1])
        if left < 0 then return redis.error_reply('SOLD_OUT') end
        return left`,
  parse: Number,
  errors: { SOLD_OUT: () => new GoneException() },
});

@Injectable()
export class Shop {
  @Locked('stock', { by: (sku) => sku, wait: 0 })
  async count(sku: string): Promise<string> {
    return sku;
  }

  @RateLimited({ name: 'ask', limit: 1, window: '1h', by: (buyer) => buyer })
  async ask(buyer: string): Promise<string> {
    return buyer;
  }

  @AtomicScript(take, { keys: (sku) => [key`stock:${sku}`] })
  async buy(_sku: string, @ScriptReply() left?: number): Promise<number | undefined> {
    return left;
  }
}
