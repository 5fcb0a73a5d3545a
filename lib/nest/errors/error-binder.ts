import { Inject, Injectable } from '@nestjs/common';
import type { OnApplicationBootstrap } from '@nestjs/common';
import { ApplicationConfig, DiscoveryService } from '@nestjs/core';
import { InterlockError } from '../../common/errors.js';
import { globalMessageGuard, heartbeatInterceptor, messageGuard } from '../brokers.js';
import * as nest from '../internals.js';
import { DecoratedMethod } from '../decorated-method.js';
import { APP_SERVICES } from '../layer.js';
import type { AppServices } from '../layer.js';
import { ErrorReporter } from './error-reporter.js';
import { InterlockErrorFilter } from './error.filter.js';
import { convertResolverErrors, eventStreamErrors } from './unfiltered.js';
import type { Schema } from './unfiltered.js';

/** Sets up each transport for the package's errors. Nest reads enhancers before any hook runs. */
@Injectable()
export class ErrorBinder implements OnApplicationBootstrap {
  constructor(
    @Inject(DiscoveryService) private readonly discovery: DiscoveryService,
    @Inject(ErrorReporter) private readonly reporter: ErrorReporter,
    @Inject(ApplicationConfig) config: ApplicationConfig,
    @Inject(InterlockErrorFilter) filter: InterlockErrorFilter,
    // It puts the handlers that are read here in their final form.
    @Inject(APP_SERVICES) _methods: AppServices,
  ) {
    // The app's own are added later, and later ones win.
    config.addGlobalFilter(filter);
    const classes = nest.classesOf(discovery);
    // On a controller, the filter logs and sets Retry-After even where a global one writes the reply.
    // But it cannot hand an error to a global filter that is made for each request.
    const served = classes.some(nest.hasScopedGlobalFilter) ? ['ws', 'rpc'] : ['ws', 'rpc', 'http'];
    for (const appClass of classes) {
      const { type, methods, transports } = appClass;
      if (transports.some((each) => served.includes(each)))
        nest.enhance(appClass, 'filter', filter);
      if (transports.includes('rpc')) nest.place(type, 'guard', messageGuard, 'first');
      for (const method of transports.length > 0 ? methods.values() : []) {
        if (nest.isSseHandler(method)) nest.place(type, 'interceptor', eventStreamErrors, 'first');
        const waits = nest.isEventHandler(method) || DecoratedMethod.of(method);
        if (waits && transports.includes('rpc'))
          nest.place(type, 'interceptor', heartbeatInterceptor, 'first');
      }
    }
    if (classes.some(({ transports }) => transports.includes('rpc')))
      config.addGlobalGuard(globalMessageGuard);
  }

  onApplicationBootstrap(): void {
    for (const schema of nest.graphqlSchemas<Schema>(this.discovery)) {
      convertResolverErrors(schema, this.reporter);
    }
    // In an outage, each tick of each job would log the whole error on every instance.
    nest.divertJobErrors(this.discovery, (error) => {
      const isOutage = error instanceof InterlockError && error.getStatus() === 503;
      if (isOutage) this.reporter.report(error, undefined);
      return isOutage;
    });
  }
}
