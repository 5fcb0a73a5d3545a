// Everything that relies on more than Nest's documented API. `checkNest` fails the boot on a Nest for
// which it no longer holds, since a guard that is silently left out would let every request through.
import type { IncomingMessage } from 'node:http';
import {
  Catch,
  Get,
  RequestMethod,
  Sse,
  UseFilters,
  UseGuards,
  UseInterceptors,
} from '@nestjs/common';
import type {
  ExceptionFilter,
  ExecutionContext,
  INestApplicationContext,
  Type,
} from '@nestjs/common';
import {
  APP_FILTER,
  ApplicationConfig,
  DiscoveryService,
  MetadataScanner,
  ModulesContainer,
} from '@nestjs/core';
import type { HttpAdapterHost, LazyModuleLoader } from '@nestjs/core';
import { RoutePathFactory } from '@nestjs/core/router/route-path-factory.js';
import { ConfigurationError } from '../common/errors.js';
import { DecoratedMethod } from './decorated-method.js';
import type { AnyMethod } from './decorator.types.js';

type ProviderWrapper = ReturnType<DiscoveryService['getProviders']>[number];
type NestModule = NonNullable<ProviderWrapper['host']>;

export function unsupportedNest(what: string): ConfigurationError {
  return new ConfigurationError(`nestjs-interlock does not support this version of Nest: ${what}.`);
}

/** `'field'` is a GraphQL resolver below the root, where enhancers run only if the app asks. */
export type Transport = 'http' | 'graphql' | 'field' | 'ws' | 'rpc';

/** The metadata by which each transport's package marks a method as a handler. */
const HANDLER_MARKS: readonly (readonly [string, Transport])[] = [
  ['method', 'http'],
  ['graphql:resolve_property', 'field'],
  ['graphql:resolve_reference', 'field'],
  ['graphql:resolver_type', 'graphql'],
  ['websockets:message_mapping', 'ws'],
  ['microservices:pattern', 'rpc'],
];

/** The transports whose requests this method handles. */
export function transportsOf(method: unknown): Transport[] {
  if (typeof method !== 'function') return [];
  return HANDLER_MARKS.filter(([mark]) => Reflect.hasMetadata(mark, method)).map(([, to]) => to);
}

export const isHandler = (method: unknown): boolean => transportsOf(method).length > 0;

export const isSseHandler = (method: object): boolean => Reflect.hasMetadata('__sse__', method);

export const isEventHandler = (method: object): boolean =>
  Reflect.getMetadata('microservices:handler_type', method) === 2;

/** Whether a decorated route takes `@Res()` or `@Next()` without `passthrough`, so that Nest sends nothing for it. */
export function answersByItself(context: ExecutionContext): boolean {
  const { key } = DecoratedMethod.of(context.getHandler())!;
  const of = (mark: string): unknown => Reflect.getMetadata(mark, context.getClass(), key);
  const takes = Object.keys(of('__routeArguments__') ?? {}).some((kind) => /^[12]:/.test(kind));
  return takes && !of('__responsePassthrough__');
}

const ENHANCERS = {
  guard: '__guards__',
  interceptor: '__interceptors__',
  filter: '__exceptionFilters__',
} as const;

type EnhancerKind = keyof typeof ENHANCERS;

export function enhancersOf(target: object, kind: EnhancerKind): unknown[] {
  return (Reflect.getMetadata(ENHANCERS[kind], target) as unknown[] | undefined) ?? [];
}

/** Like `@UseGuards` and its kin, which can neither put an enhancer first nor keep it from repeating. */
export function place(target: object, kind: EnhancerKind, enhancer: object, end: 'first' | 'last') {
  const others = enhancersOf(target, kind).filter((other) => other !== enhancer);
  const all = end === 'first' ? [enhancer, ...others] : [...others, enhancer];
  Reflect.defineMetadata(ENHANCERS[kind], all, target);
}

/** Whether Nest would give this error to this filter. */
export function catches(filter: ExceptionFilter, error: Error): boolean {
  const types = Reflect.getMetadata('__filterCatchExceptions__', filter.constructor) as
    Type[] | undefined;
  return !types?.length || types.some((type) => error instanceof type);
}

export function checkNest(): void {
  @Catch(RangeError)
  class Probe {
    catch() {}
    @Get() @Sse() @UseGuards(Probe) @UseInterceptors(Probe) @UseFilters(Probe) route() {}
  }
  const route = Reflect.get(Probe.prototype, 'route') as object;
  const kinds = Object.keys(ENHANCERS) as EnhancerKind[];
  const marked = isHandler(route) && isSseHandler(route) && !catches(new Probe(), new Error());
  if (marked && kinds.every((kind) => enhancersOf(route, kind).length === 1)) return;
  throw unsupportedNest('its decorators store other metadata');
}

/** A controller or provider of the app. */
export interface AppClass {
  readonly type: Type;
  readonly module: NestModule | undefined;
  /** By name, inherited ones included. */
  readonly methods: ReadonlyMap<string, AnyMethod>;
  /** The transports that its methods serve. */
  readonly transports: readonly Transport[];
  readonly instance: unknown;
}

export const wrappersOf = (discovery: DiscoveryService): ProviderWrapper[] => [
  ...discovery.getControllers(),
  ...discovery.getProviders(),
];

/** The app's classes, in a stable order. What a factory makes shows only once it has run. */
export function classesOf(discovery: DiscoveryService): AppClass[] {
  const scanner = new MetadataScanner();
  return wrappersOf(discovery).flatMap((wrapper) => {
    const instance: unknown = wrapper.instance;
    // Through the prototype: the instance may be a proxy that throws when it is read.
    const type: unknown = wrapper.isNotMetatype
      ? Reflect.getPrototypeOf(Object(instance) as object)?.constructor
      : wrapper.metatype;
    if (typeof type !== 'function' || !type.prototype) return [];
    const prototype = type.prototype as Record<string, AnyMethod>;
    const methods = new Map(scanner.getAllMethodNames(prototype).map((n) => [n, prototype[n]!]));
    const transports = [...methods.values()].flatMap(transportsOf);
    return [{ type: type as Type, module: wrapper.host, methods, transports, instance }];
  });
}

/**
 * Puts one app's enhancer first on a class, or on one of its methods, after Nest's scan. Global
 * enhancers are no substitute: they reach neither gateways nor a hybrid app's microservices. Apps in
 * one process share the class, so it names the enhancer's class, which each module provides.
 */
export function enhance(
  { type, module }: AppClass,
  kind: EnhancerKind,
  instance: object,
  target: object = type,
): void {
  const provide = instance.constructor as Type;
  place(target, kind, provide, 'first');
  if (!module?.injectables?.has(provide))
    module?.addInjectable?.({ provide, useValue: instance }, kind);
  if (!module?.injectables?.has(provide))
    throw unsupportedNest(`it takes no ${kind} after its scan`);
}

/** Every interceptor that the app has an instance of, among other things. */
export function interceptorsOf(modules: ModulesContainer): unknown[] {
  const discovery = new DiscoveryService(modules);
  const config: unknown = discovery
    .getProviders()
    .find((p) => p.token === ApplicationConfig)?.instance;
  return [
    ...((config as ApplicationConfig | undefined)?.getGlobalInterceptors() ?? []),
    ...[...modules.values()].flatMap(({ injectables }) =>
      [...injectables.values()].map((each): unknown => each.instance),
    ),
    ...classesOf(discovery)
      .flatMap(({ type, methods }) => [type, ...methods.values()])
      .flatMap((target) => enhancersOf(target, 'interceptor')),
  ];
}

/** Whether the app has a global filter that is made for each request. */
export const hasScopedGlobalFilter = ({ module }: AppClass): boolean =>
  [...(module?.injectables.keys() ?? [])].some((token) => String(token).startsWith(APP_FILTER));

export const imports = (module: NestModule | undefined, other: NestModule | undefined): boolean =>
  other !== undefined && module?.imports.has(other) === true;

const wrappedFactories = new WeakSet<ProviderWrapper>();

/**
 * Shows `adopt` what a factory makes: Nest lists no product of a scoped one. It takes every factory,
 * since Nest 11 would keep a wrong answer if it were asked for the scope this early.
 */
export function onEachProduct(wrapper: ProviderWrapper, adopt: (product: unknown) => void): void {
  const factory = wrapper.inject && (wrapper.metatype as AnyMethod | null);
  if (!factory || wrappedFactories.has(wrapper)) return;
  wrappedFactories.add(wrapper);
  for (const made of wrapper.getStaticTransientInstances()) adopt(made?.instance);
  wrapper.metatype = new Proxy(factory, {
    async apply(_factory, self, args) {
      const product: unknown = await factory.apply(self, args);
      adopt(product);
      return product;
    },
  });
}

/** Nest calls no lifecycle hook for a module that is loaded lazily. */
export function afterLazyLoad(loader: LazyModuleLoader, listener: () => void): void {
  const load = loader.load.bind(loader);
  loader.load = async (...args) => {
    const module = await load(...args);
    listener();
    return module;
  };
}

function providersNamed<T>(discovery: DiscoveryService, name: string): T[] {
  return discovery.getProviders().flatMap((p) => (p.name === name ? [p.instance as T] : []));
}

/** Whether every GraphQL module of the app runs these enhancers on field resolvers. */
export function runsOnFields(discovery: DiscoveryService, kind: 'guards' | 'interceptors') {
  return providersNamed<{ fieldResolverEnhancers?: string[] }>(discovery, 'GqlModuleOptions').every(
    (options) => options.fieldResolverEnhancers?.includes(kind),
  );
}

/** The app's GraphQL schemas. The public getter throws in a federation gateway, which has none. */
export function graphqlSchemas<S>(discovery: DiscoveryService): S[] {
  const hosts = providersNamed<{ _schema?: S }>(discovery, 'GraphQLSchemaHost');
  return hosts.flatMap((host) => host._schema ?? []);
}

/** What `@Cron` of @nestjs/schedule has put on a method. */
export interface CronOptions {
  cronTime: unknown;
  name?: string;
  timeZone?: string;
  utcOffset?: number;
}

export const cronOf = (method: object) =>
  Reflect.getMetadata('SCHEDULE_CRON_OPTIONS', method) as CronOptions | undefined;

/** Of the package `cron`, which only @nestjs/schedule depends on. */
export interface CronTime {
  realDate: boolean;
  source: unknown;
  sendAt(): { toMillis(): number };
}

/** A job's schedule, unless no scheduler runs in the app. One with a name may have been given a new one. */
export function scheduleOf(cron: CronOptions, discovery: DiscoveryService): CronTime | undefined {
  type Registry = { getCronJobs(): Map<string | undefined, { cronTime: CronTime }> };
  for (const registry of providersNamed<Registry>(discovery, 'SchedulerRegistry')) {
    const jobs = registry.getCronJobs();
    if (jobs.has(cron.name)) return jobs.get(cron.name)!.cronTime;
    const Time = jobs.values().next().value?.cronTime.constructor as Type<CronTime> | undefined;
    if (Time) return new Time(cron.cronTime, cron.timeZone, cron.utcOffset);
  }
  return undefined;
}

/** The scheduler logs whatever a job throws. This keeps from that log the errors which `take` takes. */
export function divertJobErrors(
  discovery: DiscoveryService,
  take: (error: unknown) => boolean,
): void {
  type Explorer = { logger?: { error(...args: unknown[]): void } };
  for (const { logger } of providersNamed<Explorer>(discovery, 'ScheduleExplorer')) {
    if (!logger) continue;
    const log = logger.error.bind(logger);
    logger.error = (...args) => {
      if (!take(args[0])) log(...args);
    };
  }
}

/** Whether a RabbitMQ channel was opened with `noAck: false`. Before 11.1.4, Nest does not tell. */
export function acknowledgesByHand(modules: ModulesContainer, channel: object): boolean {
  let byHand = false;
  modules
    .getRpcTargetRegistry?.<{ noAck?: boolean; channel?: { _channel?: object } }>()
    .subscribe((server) => (byHand ||= server.channel?._channel === channel && !server.noAck))
    .unsubscribe();
  return byHand;
}

/** The prototype of the framework's requests, whose `ip` getter knows which proxies are trusted. */
function requestPrototype(host: HttpAdapterHost): object | undefined {
  const server = host.httpAdapter?.getInstance<Record<symbol | 'request', object>>();
  if (!server) return undefined;
  const fastify = Object.getOwnPropertySymbols(server).find(
    ({ description }) => description === 'fastify.Request',
  );
  return fastify ? (server[fastify] as { prototype: object }).prototype : server.request;
}

/** A WebSocket's upgrade request bypasses the framework, so it is dressed as one of its own. */
export function addressOfUpgrade(raw: IncomingMessage, host: HttpAdapterHost): string | undefined {
  const { headers, socket } = raw;
  const prototype = socket && requestPrototype(host);
  if (!prototype) return socket?.remoteAddress;
  const properties = {
    raw: { value: raw },
    headers: { value: headers },
    socket: { value: socket },
  };
  return (Object.create(prototype, properties) as { ip?: string }).ip ?? socket.remoteAddress;
}

export const addressOfWsClient = (client: object | undefined): string | undefined =>
  (client as { _socket?: { remoteAddress?: string } } | undefined)?._socket?.remoteAddress;

/** An HTTP handler, and where Nest serves it. */
export interface Route {
  readonly type: Type;
  readonly handler: AnyMethod;
  /** In lower case. */
  readonly method: string;
  readonly paths: string[];
  /** The same without the global prefix. */
  readonly unprefixedPaths: string[];
}

/** The app's routes, with their paths built as Nest's router builds them. */
export function routesOf(app: INestApplicationContext, config: ApplicationConfig): Route[] {
  const read = <T = string>(key: string, from: object) => Reflect.getMetadata(key, from) as T;
  const factory = new RoutePathFactory(config);
  const versioningOptions = config.getVersioning();
  const modulePathKey = `__module_path__${app.get(ModulesContainer).applicationId}`;
  return classesOf(app.get(DiscoveryService)).flatMap(({ type, module, methods }) =>
    [...methods.values()]
      .filter((handler) => transportsOf(handler).includes('http'))
      .map((handler) => {
        const method = read<RequestMethod>('method', handler);
        const parts = {
          modulePath: module && read(modulePathKey, module.metatype),
          ctrlPath: read('path', type),
          methodPath: read('path', handler),
          controllerVersion: read('__version__', type) ?? versioningOptions?.defaultVersion,
          methodVersion: read('__version__', handler),
          versioningOptions,
        };
        return {
          type,
          handler,
          method: RequestMethod[method].toLowerCase(),
          paths: factory.create({ ...parts, globalPrefix: config.getGlobalPrefix() }, method),
          unprefixedPaths: factory.create(parts, method),
        };
      }),
  );
}
