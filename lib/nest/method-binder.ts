import { Inject, Injectable } from '@nestjs/common';
import { DiscoveryService, ModuleRef } from '@nestjs/core';
import { decoratedMethodsOf } from './decorated-method.js';
import type { AnyMethod, Layer } from './layer.js';
import { propertyFor } from './services.js';
import type { Host } from './services.js';

const isObject = (value: unknown): value is object => typeof value === 'object' && value !== null;

/** Checks every decorated method at boot, and serves instances that Nest did not construct. */
@Injectable()
export class MethodBinder {
  constructor(
    @Inject(DiscoveryService) private readonly discovery: DiscoveryService,
    @Inject(ModuleRef) private readonly moduleRef: ModuleRef,
  ) {}

  bindAll(): void {
    const seen = new Set<object>();
    for (const wrapper of [...this.discovery.getControllers(), ...this.discovery.getProviders()]) {
      const { instance, metatype, inject } = wrapper as typeof wrapper & { instance: unknown };
      if (isObject(instance)) this.bind(instance);
      if (inject && metatype) {
        if (wrapper.isTransient) {
          for (const copy of wrapper.getStaticTransientInstances()) this.bind(copy?.instance);
        }
        // A factory that runs for each request makes instances after the boot.
        if (wrapper.isTransient || !wrapper.isDependencyTreeStatic()) {
          wrapper.metatype = async (...args: unknown[]) =>
            this.bind(await (metatype as AnyMethod)(...args));
        }
      }
      const subject: unknown = isObject(instance) ? instance : metatype?.prototype;
      for (const method of isObject(subject) ? decoratedMethodsOf(subject) : []) {
        if (seen.has(method)) continue;
        seen.add(method);
        method.prepare();
        for (const layer of method.layers) layer.register?.(this.serviceFor(layer), method);
      }
    }
  }

  private bind(instance: unknown): unknown {
    for (const method of isObject(instance) ? decoratedMethodsOf(instance) : []) {
      for (const layer of method.layers) {
        if (layer.service) (instance as Host)[propertyFor(layer.service)] = this.serviceFor(layer);
      }
    }
    return instance;
  }

  private serviceFor({ service }: Layer): unknown {
    return service && this.moduleRef.get(service, { strict: false });
  }
}
