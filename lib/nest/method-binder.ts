import type { OnApplicationShutdown, Type } from '@nestjs/common';
import type { DiscoveryService, LazyModuleLoader } from '@nestjs/core';
import { ConfigurationError } from '../common/errors.js';
import { DecoratedMethod } from './decorated-method.js';
import * as nest from './internals.js';
import { APP_SERVICES, RANK, runningApps } from './layer.js';
import type { AppServices, Layer } from './layer.js';
import type { Instance } from './method-wrapper.js';
import { RequestInterceptor, requestLayersOf, resumeRequest } from './request.interceptor.js';

/** Gives one app's services to its decorated methods, and checks their options at boot. */
export class MethodBinder implements AppServices, OnApplicationShutdown {
  private readonly registration = new WeakRef(this);
  private readonly interceptor = new RequestInterceptor(this);
  private readonly checked = new WeakSet<Layer>();

  /** Runs before Nest constructs any decorated class, and before it reads any handler. */
  constructor(
    private readonly discovery: DiscoveryService,
    loader: LazyModuleLoader,
    private readonly services: readonly object[],
  ) {
    nest.checkNest();
    for (const app of runningApps) if (!app.deref()) runningApps.delete(app);
    runningApps.add(this.registration);
    nest.afterLazyLoad(loader, () => this.check());
    this.bind();
  }

  get<S>(service: Type<S>): S {
    return this.services.find((each) => each instanceof service) as S;
  }

  owns(instance: object): boolean {
    return nest.wrappersOf(this.discovery).some((wrapper) => wrapper.instance === instance);
  }

  /** Fails on a bad option, and on a decorator that no request would ever reach. */
  check(): void {
    for (const appClass of this.bind()) {
      const { type, methods, transports } = appClass;
      for (const layer of requestLayersOf(type)) {
        this.prepare(layer);
        if (transports.length > 0) continue;
        const scope = 'covers its routes, resolvers and message handlers, and this class has none';
        throw misplaced(layer, `${layer.decorator} on a class ${scope}. Put it on the methods`);
      }
      for (const [key, method] of methods) {
        const decorated = DecoratedMethod.of(type.prototype as object, key);
        decorated?.layers.forEach((layer) => this.prepare(layer));
        for (const layer of requestLayersOf(method)) this.checkReach(layer, method);
        if (decorated) checkNotReplaced(appClass, key, method);
      }
    }
  }

  onApplicationShutdown(): void {
    runningApps.delete(this.registration);
  }

  private bind(): nest.AppClass[] {
    const adopt = (instance: unknown) => {
      const prototype = Reflect.getPrototypeOf(Object(instance) as object);
      if (prototype && DecoratedMethod.isIn(prototype)) (instance as Instance)[APP_SERVICES] = this;
    };
    for (const wrapper of nest.wrappersOf(this.discovery)) nest.onEachProduct(wrapper, adopt);
    for (const appClass of nest.classesOf(this.discovery)) {
      const { type, methods, instance } = appClass;
      adopt(instance);
      const prototype = type.prototype as object;
      const layered = requestLayersOf(type).length > 0;
      // Else the handler's interceptor may not see the class's, and would run the layers again.
      if (nest.enhancersOf(type, 'interceptor').slice(0, -1).includes(RequestInterceptor))
        nest.place(type, 'interceptor', resumeRequest, 'last');
      for (const [key, method] of methods) {
        if (layered && nest.isHandler(method)) DecoratedMethod.track(prototype, key);
        const decorated = DecoratedMethod.of(prototype, key);
        decorated?.wrapInstalled();
        const waits = decorated?.layers.some((layer) => layer.waits);
        if (waits && nest.transportsOf(method).includes('http')) decorated!.tracked = true;
        // A replay has to find the limits that its message was charged to.
        const replays = decorated?.layers.some(({ rank }) => rank === RANK.once);
        if (replays && nest.transportsOf(method).includes('rpc')) decorated!.tracked = true;
        // Nest's scan missed the interceptor if another decorator had replaced the handler by then.
        const handler = Reflect.get(prototype, key) as object;
        if (!decorated?.tracked) continue;
        nest.enhance(appClass, 'interceptor', this.interceptor, handler);
        if (nest.enhancersOf(handler, 'interceptor').length > 1)
          nest.place(handler, 'interceptor', resumeRequest, 'last');
      }
    }
    return nest.classesOf(this.discovery);
  }

  private prepare(layer: Layer): void {
    if (!this.checked.has(layer)) layer.prepare(this.get(layer.service));
    this.checked.add(layer);
  }

  private checkReach(layer: Layer, method: object): void {
    this.prepare(layer);
    const transports = nest.transportsOf(method);
    if (transports.length === 0 && !layer.optional) {
      throw misplaced(layer, '"byRequest" needs a route, resolver or message handler. Use "by"');
    }
    if (!transports.includes('field') || nest.runsOnFields(this.discovery, 'interceptors')) return;
    const setting = `fieldResolverEnhancers: ['interceptors'] in the GraphQL module`;
    if (layer.optional)
      throw misplaced(layer, `${layer.decorator} on a field resolver needs ${setting}`);
    throw misplaced(layer, `"byRequest" on a field resolver needs ${setting}. Or use "by"`);
  }
}

const misplaced = ({ where }: Layer, problem: string) =>
  new ConfigurationError(`${where}: ${problem}.`);

/** Nest reads a handler's guards and interceptors from the function that the instance has. */
function checkNotReplaced({ type, instance }: nest.AppClass, key: string, method: object): void {
  const own: unknown = Reflect.getOwnPropertyDescriptor(Object(instance) as object, key)?.value;
  if (typeof own !== 'function' || !nest.isHandler(method) || nest.isHandler(own)) return;
  if (requestLayersOf(method).length + nest.enhancersOf(method, 'guard').length === 0) return;
  throw new ConfigurationError(
    `${type.name}.${key}: the instance has replaced this handler by a function without its ` +
      'metadata, so its requests would not be limited or locked. Use .bind(), or leave it as it is.',
  );
}
