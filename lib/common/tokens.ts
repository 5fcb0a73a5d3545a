import { Inject } from '@nestjs/common';

/** The options as given to `InterlockModule`. Each feature checks its own section. */
export const INTERLOCK_OPTIONS = Symbol('INTERLOCK_OPTIONS');

/** Where an error in the module's options is said to be. */
export const MODULE = 'InterlockModule.forRoot';

/** The options of one `forFeature`, and where an error in them is said to be. */
export const FEATURE_OPTIONS = Symbol('FEATURE_OPTIONS');
export const FEATURE = 'InterlockModule.forFeature';

/**
 * The injection token of the client that `@InjectRedis()` gives.
 *
 * @example
 * const client = app.get<Redis>(REDIS_CLIENT);
 */
export const REDIS_CLIENT = Symbol('REDIS_CLIENT');

/**
 * Injects an ordinary ioredis client, with the module's `redis` settings, for the app's own
 * commands. It connects on first use and is closed with the app.
 *
 * @example
 * constructor(@InjectRedis() private readonly redis: Redis) {}
 */
export function InjectRedis(): PropertyDecorator & ParameterDecorator {
  return Inject(REDIS_CLIENT);
}
