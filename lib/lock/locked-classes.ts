import { Inject, Injectable } from '@nestjs/common';
import type { Type } from '@nestjs/common';
import { DiscoveryService, MetadataScanner } from '@nestjs/core';
import { ConfigurationError } from '../errors.js';
import { isHandler } from '../nest/handlers.js';
import { requestLocksOf } from './lock.interceptor.js';
import { Locker } from './locker.js';
import { reportToRequestLock } from './request-lock.js';

/** The classes that have `@Locked`, of their own or inherited. */
@Injectable()
export class LockedClasses {
  private readonly handlers = new Map<Type, string[]>();

  /** Handlers are wrapped here, because Nest reads them before any lifecycle hook runs. */
  constructor(
    @Inject(DiscoveryService) discovery: DiscoveryService,
    @Inject(MetadataScanner) scanner: MetadataScanner,
    @Inject(Locker) private readonly locker: Locker,
  ) {
    for (const { metatype } of [...discovery.getControllers(), ...discovery.getProviders()]) {
      if (!metatype || requestLocksOf(metatype).length === 0) continue;
      const prototype = metatype.prototype as Record<string, unknown>;
      const keys = scanner.getAllMethodNames(prototype).filter((key) => isHandler(prototype[key]));
      for (const key of keys) {
        const descriptor = { value: prototype[key], writable: true, configurable: true };
        reportToRequestLock(prototype, key, descriptor);
        Object.defineProperty(prototype, key, descriptor);
      }
      this.handlers.set(metatype as Type, keys);
    }
  }

  check(): void {
    for (const [type, keys] of this.handlers) {
      for (const declaration of requestLocksOf(type)) declaration().termsFor(this.locker);
      if (keys.length > 0) continue;
      throw new ConfigurationError(
        `${type.name}: @Locked on a class locks its routes, resolvers and message handlers, and ` +
          'this class has none. Put it on the methods.',
      );
    }
  }
}
