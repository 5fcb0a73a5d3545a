import { Inject, Injectable, Logger } from '@nestjs/common';
import type { Type } from '@nestjs/common';
import { ApplicationConfig, DiscoveryService } from '@nestjs/core';
import { ConfigurationError } from '../../common/errors.js';
import { FEATURE, FEATURE_OPTIONS } from '../../common/tokens.js';
import { messageGuard } from '../../nest/brokers.js';
import { ErrorBinder } from '../../nest/errors/error-binder.js';
import * as nest from '../../nest/internals.js';
import { RequestInterceptor, resumeRequest } from '../../nest/request.interceptor.js';
import { afterGuards, RateLimitGuard, resumeLimits, watchHandler } from '../rate-limit.guard.js';
import { declaredOn, declaredOnClass } from './declarations.js';
import { needsWatching, RuleRegistry } from './rule-registry.js';
import type { Rule } from './rule.js';

/** The package's own interceptors, which are known to keep a request's async context. */
const KEEP_CONTEXT = new Set<unknown>([watchHandler, RequestInterceptor, resumeRequest]);

const hasRequests = ({ transports }: nest.AppClass) => transports.some((each) => each !== 'field');

/** Checks the app's limits at boot, and puts the guards in their places whatever order was written. */
@Injectable()
export class RouteBinder {
  /** The limits of each `forFeature`, and the module that they are named after. */
  private readonly features = new Map<object, { module: Type; rules: Rule[] }>();

  /** Nest reads the guards of routes, gateways and microservices before it calls any hook. */
  constructor(
    @Inject(DiscoveryService) private readonly discovery: DiscoveryService,
    @Inject(ApplicationConfig) private readonly config: ApplicationConfig,
    @Inject(RuleRegistry) private readonly registry: RuleRegistry,
    @Inject(RateLimitGuard) private readonly guard: RateLimitGuard,
    // Not used, but made first. Its global guard notes which handler a message is for, and must run
    // before a limit can refuse that message.
    @Inject(ErrorBinder) _errors: ErrorBinder,
  ) {
    // Nest adds the guards of APP_GUARD and useGlobalGuards after it has made all providers.
    config.addGlobalGuard(guard);
    const classes = nest.classesOf(discovery);
    this.addFeatures(classes);
    for (const each of classes) {
      try {
        this.bind(each);
      } catch {
        // `check` throws it again, in the hook where the other decorators' options fail too.
      }
    }
  }

  /** Call when factories have made their providers, and before GraphQL reads its resolvers. */
  check(): void {
    if (!this.config.getGlobalGuards().includes(this.guard)) {
      throw nest.unsupportedNest('it has dropped a global guard');
    }
    const classes = nest.classesOf(this.discovery);
    if (!this.addFeatures(classes)) {
      new Logger('Interlock').warn(`${FEATURE}: its module has no handler to limit.`);
    }
    for (const each of classes) {
      this.bind(each);
      this.checkReach(each);
    }
  }

  /**
   * Gives the limits of each `forFeature` to the classes of the modules that import it. What a
   * factory makes is known only at the second call. False if a feature has found no class.
   */
  private addFeatures(classes: nest.AppClass[]): boolean {
    const { registry, features } = this;
    let allServe = true;
    registry.ofModules.clear();
    for (const { token, host, instance } of this.discovery.getProviders()) {
      const { limits = [] } = token === FEATURE_OPTIONS ? (instance as { limits?: unknown[] }) : {};
      if (limits.length === 0 || !host) continue;
      const served = classes.filter((each) => hasRequests(each) && nest.imports(each.module, host));
      const module: Type | undefined = served[0]?.module?.metatype;
      const where = (i: number) => `${FEATURE} limits[${i}]`;
      if (!module) {
        registry.parse(limits, 'app', FEATURE, where);
        allServe = false;
        continue;
      }
      if (!features.has(host)) {
        // The unnamed limits of all of a module's features are numbered in one row.
        const before = [...features.values()].filter((other) => other.module === module);
        const first = before.reduce((sum, { rules }) => sum + rules.length, 0);
        const owner = registry.ownerName(module, module.name);
        features.set(host, { module, rules: registry.parse(limits, 'app', owner, where, first) });
      }
      for (const { type } of served) {
        registry.ofModules.set(type, [
          ...(registry.ofModules.get(type) ?? []),
          ...features.get(host)!.rules,
        ]);
      }
    }
    return allServe;
  }

  private bind(appClass: nest.AppClass): void {
    const { type, methods, transports } = appClass;
    for (const method of methods.values()) {
      const own = declaredOn(method);
      // Unnamed limits are named in this order, which is the same in every process.
      if (own) this.registry.rulesOf(own);
      const rules = nest.isHandler(method) ? this.registry.applyingTo(type, method) : [];
      if (rules.some(({ stage, count }) => stage === 'after-guards' || count === 'successes')) {
        nest.place(method, 'guard', afterGuards, 'last');
      }
      if (needsWatching(rules, method)) {
        nest.place(method, 'interceptor', watchHandler, 'first');
        if (nest.enhancersOf(method, 'interceptor').some((each) => !KEEP_CONTEXT.has(each)))
          nest.place(method, 'interceptor', resumeLimits, 'last');
      }
      if (rules.length > 0 && transports.some((each) => each === 'ws' || each === 'rpc')) {
        nest.enhance(appClass, 'guard', this.guard);
        // It notes which handler a message is for, without which a refused event is lost unlogged.
        if (transports.includes('rpc')) nest.place(type, 'guard', messageGuard, 'first');
      }
    }
  }

  /** Refuses a limit that no request would ever meet. */
  private checkReach(appClass: nest.AppClass): void {
    const { type, methods } = appClass;
    const onClass = declaredOnClass(type).flatMap((each) => this.registry.rulesOf(each));
    if (onClass.length > 0 && !hasRequests(appClass)) {
      throw new ConfigurationError(
        `@RateLimited on ${type.name}: a class's limits cover its routes, root resolvers and ` +
          'message handlers, and it has none. Put the decorator on its methods.',
      );
    }
    for (const method of methods.values()) {
      if (!nest.transportsOf(method).includes('field')) continue;
      for (const rule of this.registry.applyingTo(type, method)) this.checkField(rule);
    }
  }

  private checkField({ stage, count, where }: Rule): void {
    const needed = count === 'all' ? (['guards'] as const) : (['guards', 'interceptors'] as const);
    if (stage === 'method' || needed.every((kind) => nest.runsOnFields(this.discovery, kind)))
      return;
    throw new ConfigurationError(
      `${where}: on a field resolver, use "by", or set GraphQLModule's ` +
        `fieldResolverEnhancers to ['${needed.join(`', '`)}'].`,
    );
  }
}
