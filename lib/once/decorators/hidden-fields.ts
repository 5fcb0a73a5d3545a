import { ClassSerializerInterceptor } from '@nestjs/common';
import type { PlainLiteralObject } from '@nestjs/common';
import type { ModulesContainer } from '@nestjs/core';
import { interceptorsOf } from '../../nest/internals.js';

type Fields = Record<string, unknown> | null | undefined;

/** Whether a field of `value`, at any depth, is missing from `shown` or has another value there. */
function differs(value: unknown, shown: unknown): boolean {
  if (value === undefined || value === null || typeof value === 'function') return false;
  if (typeof value !== 'object') return !Object.is(value, shown);
  // A date or a decimal is stored by its own JSON, and not by its fields.
  if ('toJSON' in value) return shown === undefined;
  return Object.entries(value).some(([name, field]) => differs(field, (shown as Fields)?.[name]));
}

/**
 * Nest's serializer hides a field by the class of its object. A replayed result has no class, so it
 * would show what the first call's did not, such as a password's hash.
 */
export class HiddenFields {
  private serializer: ClassSerializerInterceptor | undefined;
  /** A module that is loaded lazily may bring one. */
  private modulesSearched = 0;

  constructor(private readonly modules: ModulesContainer) {}

  /** Whether the app has a serializer that leaves out or masks a part of this result. */
  areIn(result: unknown): boolean {
    if (!this.serializer && this.modulesSearched !== this.modules.size) {
      this.modulesSearched = this.modules.size;
      this.serializer = interceptorsOf(this.modules).find(
        (each) => each instanceof ClassSerializerInterceptor,
      );
    }
    if (!this.serializer) return false;
    try {
      return differs(result, this.serializer.serialize(result as PlainLiteralObject, {}));
    } catch {
      // A transform of the app's has thrown, so what it would hide is not known.
      return true;
    }
  }
}
