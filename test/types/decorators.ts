// Compiled, never run: each line that must not compile says so.
import { AtomicScript, defineScript, Locked, RateLimited } from 'nestjs-interlock';

interface Order {
  sku: string;
}

const buy = defineScript({ name: 'buy', lua: 'return 1', parse: Number });

@Locked('shop', { byRequest: (request) => request.user.id })
export class Shop {
  @Locked('stock', { by: (order) => order.sku, onBusy: (order) => order.sku })
  @Locked('stock', { byEach: (order, count) => [order.sku, count] })
  @Locked('cart', { byRequest: (request) => request.user.id, onBusy: (request) => request.user })
  @Locked('cart', { onBusy: (request) => request.user, byRequest: (request) => request.user.id })
  @Locked('all')
  @RateLimited({ limit: 1, window: '1s', by: (order) => order.sku, cost: (_, count) => count })
  @AtomicScript(buy, { keys: (order) => [order.sku], args: (_, count) => [count] })
  async right(_order: Order, _count: number) {}

  // @ts-expect-error
  @Locked('stock', { by: (order) => order.skew })
  // @ts-expect-error
  @Locked('stock', { by: (order) => order })
  // @ts-expect-error
  @Locked('stock', { byEach: (order) => [order.skew] })
  // @ts-expect-error
  @Locked('stock', { leese: '1s' })
  // @ts-expect-error
  @RateLimited({ limit: 1, window: '1s', by: (order) => order.skew })
  // @ts-expect-error
  @AtomicScript(buy, { keys: (order) => [order.skew] })
  async wrong(_order: Order) {}
}
