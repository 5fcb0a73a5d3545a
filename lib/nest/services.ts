import { Inject, Optional } from '@nestjs/common';
import type { Type } from '@nestjs/common';

/** An instance of a class with decorated methods, which carries its own app's services. */
export type Host = Record<symbol, unknown>;

const properties = new Map<Type, symbol>();

/** The property under which instances keep `service`. */
export function propertyFor(service: Type): symbol {
  let property = properties.get(service);
  if (!property) properties.set(service, (property = Symbol(service.name)));
  return property;
}

/** Has Nest put `service` on each instance that it constructs, in any scope. */
export function injectInto(prototype: object, service: Type): void {
  Inject(service)(prototype, propertyFor(service));
  // Without the module, the call fails with our message instead of the boot with Nest's.
  Optional()(prototype, propertyFor(service));
}
