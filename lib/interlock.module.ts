import { ConfigurableModuleBuilder, Global, Inject, Module } from '@nestjs/common';
import type {
  ConfigurableModuleAsyncOptions,
  DynamicModule,
  OnApplicationShutdown,
  OnModuleInit,
} from '@nestjs/common';
import { DiscoveryModule, DiscoveryService, LazyModuleLoader } from '@nestjs/core';
import type { WithAnyText } from './common/checks.js';
import { ConfigurationError } from './common/errors.js';
import { InterlockEvents } from './common/events.js';
import { ShutdownGrace } from './common/shutdown-grace.js';
import { ConcurrencyLimiter } from './concurrency/concurrency-limiter.js';
import { featureModule } from './interlock-feature.module.js';
import { connectionSettings } from './interlock.options.js';
import type { InterlockFeatureOptions, InterlockOptions } from './interlock.options.js';
import { LockLifecycle } from './lock/lock.lifecycle.js';
import { lockProviders } from './lock/lock.providers.js';
import { Locker } from './lock/locker.js';
import { ErrorBinder } from './nest/errors/error-binder.js';
import { ErrorReporter } from './nest/errors/error-reporter.js';
import { InterlockErrorFilter } from './nest/errors/error.filter.js';
import { APP_SERVICES } from './nest/layer.js';
import { MethodBinder } from './nest/method-binder.js';
import { Ticks } from './once/decorators/ticks.js';
import { Flights } from './once/flights.js';
import { OnceBinder, onceProviders } from './once/once.providers.js';
import { LIMIT_CONNECTIONS, rateLimitProviders } from './rate-limit/rate-limit.providers.js';
import { LimitEnforcer } from './rate-limit/routes/limit-enforcer.js';
import { RouteBinder } from './rate-limit/routes/route-binder.js';
import { templateOf } from './redis/connection/clients.js';
import { ConnectionManager } from './redis/connection-manager.js';
import { scriptProviders } from './script/script.providers.js';
import { ScriptService } from './script/script.service.js';
import { INTERLOCK_OPTIONS, MODULE, REDIS_CLIENT } from './common/tokens.js';
import { transactionProviders } from './transaction/transaction.providers.js';

const { ConfigurableModuleClass } = new ConfigurableModuleBuilder<InterlockOptions>({
  optionsInjectionToken: INTERLOCK_OPTIONS,
})
  .setFactoryMethodName('createInterlockOptions')
  .build();

function createConnections(options: InterlockOptions, events: InterlockEvents): ConnectionManager {
  const settings = connectionSettings(options);
  // `redis: undefined` is a missing setting, not a wish for localhost.
  const source = 'redis' in options ? options.redis! : 'redis://127.0.0.1:6379';
  return new ConnectionManager(templateOf(source, MODULE, 'redis'), settings, events);
}

function createBinder(
  discovery: DiscoveryService,
  loader: LazyModuleLoader,
  ...services: object[]
) {
  // Decorators could use one root's Redis and services the other's, and each would grant the lock.
  if (discovery.getProviders().filter(({ token }) => token === INTERLOCK_OPTIONS).length > 1) {
    throw new ConfigurationError(
      `${MODULE} is imported twice. Keep one. A feature module takes forFeature(), and ` +
        '"rateLimit.redis" puts limits on another server.',
    );
  }
  return new MethodBinder(discovery, loader, services);
}

const exported = [
  {
    provide: APP_SERVICES,
    useFactory: createBinder,
    inject: [
      DiscoveryService,
      LazyModuleLoader,
      Locker,
      Flights,
      Ticks,
      LimitEnforcer,
      ConcurrencyLimiter,
      ScriptService,
    ],
  },
  InterlockEvents,
  ShutdownGrace,
  {
    provide: ConnectionManager,
    useFactory: createConnections,
    inject: [INTERLOCK_OPTIONS, InterlockEvents],
  },
  {
    provide: REDIS_CLIENT,
    useFactory: (manager: ConnectionManager) => manager.openClient(),
    inject: [ConnectionManager],
  },
  ...lockProviders,
  ...onceProviders,
  ...rateLimitProviders,
  ConcurrencyLimiter,
  ...scriptProviders,
  ...transactionProviders,
];

/**
 * Locks, rate limits, once-runs and scripts on Redis. Import it once; it is global.
 *
 * @example
 * @Module({ imports: [InterlockModule.forRoot({ redis: 'redis://127.0.0.1:6379' })] })
 * export class AppModule {}
 */
@Global()
@Module({})
export class InterlockModule implements OnModuleInit, OnApplicationShutdown {
  constructor(
    @Inject(ConnectionManager) private readonly manager: ConnectionManager,
    @Inject(LIMIT_CONNECTIONS) private readonly limitConnections: ConnectionManager,
    @Inject(APP_SERVICES) private readonly methods: MethodBinder,
    @Inject(RouteBinder) private readonly routes: RouteBinder,
    @Inject(LockLifecycle) private readonly locks: LockLifecycle,
    @Inject(OnceBinder) private readonly once: OnceBinder,
  ) {}

  /** Sets the module up with the given options. */
  static forRoot<D extends string = string>(
    options: WithAnyText<InterlockOptions, D> = {},
  ): DynamicModule {
    return InterlockModule.complete(ConfigurableModuleClass.register(options as InterlockOptions));
  }

  /**
   * Sets the module up with options from `useFactory`, `useClass` or `useExisting`. A class gives
   * them from `createInterlockOptions()`.
   *
   * @example
   * InterlockModule.forRootAsync({
   *   inject: [ConfigService],
   *   useFactory: (config: ConfigService) => ({ redis: config.getOrThrow('REDIS_URL') }),
   * })
   */
  static forRootAsync(
    options: ConfigurableModuleAsyncOptions<
      WithAnyText<InterlockOptions, string>,
      'createInterlockOptions'
    >,
  ): DynamicModule {
    return InterlockModule.complete(ConfigurableModuleClass.registerAsync(options as never));
  }

  /**
   * Adds a feature module's own scripts and limits. The app still needs one `forRoot`.
   *
   * @example
   * InterlockModule.forFeature({ scripts: [buy], limits: [{ limit: 100, window: '1m' }] })
   */
  static forFeature<D extends string = string>(
    options: WithAnyText<InterlockFeatureOptions, D>,
  ): DynamicModule {
    return featureModule(options as InterlockFeatureOptions);
  }

  private static complete({ imports = [], providers = [] }: DynamicModule): DynamicModule {
    return {
      module: InterlockModule,
      imports: [DiscoveryModule, ...imports],
      providers: [...providers, ...exported, ErrorReporter, InterlockErrorFilter, ErrorBinder],
      exports: exported,
    };
  }

  /** Nest calls a module's hooks after those of its providers. */
  onModuleInit(): Promise<void> {
    return this.manager.booting(async () => {
      this.routes.check();
      this.methods.check();
      await Promise.all([
        this.locks.open(),
        this.once.open(),
        this.manager.connect(),
        this.limitConnections.connect(),
      ]);
    });
  }

  /** The last hook: requests that are still being answered during the earlier ones need Redis. */
  onApplicationShutdown(): Promise<void> {
    return this.manager.close();
  }
}
