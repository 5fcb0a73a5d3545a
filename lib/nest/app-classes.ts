import type { Type } from '@nestjs/common';
import { MetadataScanner } from '@nestjs/core';
import type { DiscoveryService } from '@nestjs/core';
import { transportsOf } from './handlers.js';
import type { AnyMethod } from './layer.js';

type Wrapper = ReturnType<DiscoveryService['getProviders']>[number];

/** A controller or provider of the app. */
export interface AppClass {
  readonly type: Type;
  readonly module: Wrapper['host'];
  /** Inherited ones included. */
  readonly methods: readonly AnyMethod[];
}

/** The app's classes, in a stable order. What a factory makes shows only once it has run. */
export function classesOf(discovery: DiscoveryService): AppClass[] {
  const scanner = new MetadataScanner();
  return [...discovery.getControllers(), ...discovery.getProviders()].flatMap((wrapper) => {
    // Through the prototype: the instance may be a proxy that throws when it is read.
    const type: unknown = wrapper.isNotMetatype
      ? Reflect.getPrototypeOf(Object(wrapper.instance) as object)?.constructor
      : wrapper.metatype;
    if (typeof type !== 'function' || !type.prototype) return [];
    const prototype = type.prototype as Record<string, AnyMethod>;
    const methods = scanner.getAllMethodNames(prototype).map((name) => prototype[name]!);
    return [{ type: type as Type, module: wrapper.host, methods }];
  });
}

export function handles({ methods }: AppClass, ...transports: string[]): boolean {
  return methods.some((method) => transportsOf(method).some((to) => transports.includes(to)));
}

/** Nest's metadata key for each kind of enhancer. */
const ENHANCERS = {
  guard: '__guards__',
  interceptor: '__interceptors__',
  filter: '__exceptionFilters__',
} as const;

type Kind = keyof typeof ENHANCERS;

export function enhancersOf(target: object, kind: Kind): unknown[] {
  return (Reflect.getMetadata(ENHANCERS[kind], target) as unknown[] | undefined) ?? [];
}

/** Makes `enhancer` the first or the last of its kind on a class or method, and there only once. */
export function place(target: object, kind: Kind, enhancer: object, end: 'first' | 'last'): void {
  const others = enhancersOf(target, kind).filter((other) => other !== enhancer);
  const all = end === 'first' ? [enhancer, ...others] : [...others, enhancer];
  Reflect.defineMetadata(ENHANCERS[kind], all, target);
}

/**
 * Puts an app's own enhancer first on a class, after Nest has scanned it. Apps in one process share
 * the class, so its metadata names the enhancer's class and each app's module holds the instance.
 */
export function enhance({ type, module }: AppClass, kind: Kind, instance: object): void {
  const provide = instance.constructor as Type;
  place(type, kind, provide, 'first');
  if (module?.injectables.has(provide)) return;
  module?.addInjectable({ provide, useValue: instance }, kind);
}

/** Whether every GraphQL module of the app runs these enhancers on field resolvers. */
export function runsOnFields(
  discovery: DiscoveryService,
  kind: 'guards' | 'interceptors',
): boolean {
  return discovery
    .getProviders()
    .filter(({ token }) => token === 'GqlModuleOptions')
    .every(({ instance }) =>
      (instance as { fieldResolverEnhancers?: string[] }).fieldResolverEnhancers?.includes(kind),
    );
}
