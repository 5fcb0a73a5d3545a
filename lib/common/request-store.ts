import { AsyncLocalStorage } from 'node:async_hooks';

const stores: AsyncLocalStorage<unknown>[] = [];

/** A store whose value a request keeps, even behind an interceptor that loses the async context. */
export function requestStore<T>(): AsyncLocalStorage<T> {
  const store = new AsyncLocalStorage<T>();
  stores.push(store);
  return store;
}

export function saveStores(): unknown[] {
  return stores.map((store) => store.getStore());
}

/** Runs `work` with what `saveStores` gave. Other packages' stores stay as they are. */
export function restoreStores<T>(saved: readonly unknown[], work: () => T): T {
  return stores.reduce((inner, store, at) => () => store.run(saved[at], inner), work)();
}
