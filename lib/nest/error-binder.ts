import { Inject, Injectable } from '@nestjs/common';
import type { OnApplicationBootstrap } from '@nestjs/common';
import { APP_FILTER, ApplicationConfig, DiscoveryService, HttpAdapterHost } from '@nestjs/core';
import { classesOf, enhance, handles } from './app-classes.js';
import { ErrorReporter } from './error-reporter.js';
import { InterlockErrorFilter, noteGlobals } from './error.filter.js';
import { EventStreamErrors, sendsEvents } from './event-stream-errors.js';
import { maskGraphqlErrors } from './graphql-errors.js';

/** Puts the error filter wherever Nest looks for one. Nest reads filters before any hook runs. */
@Injectable()
export class ErrorBinder implements OnApplicationBootstrap {
  constructor(
    @Inject(DiscoveryService) private readonly discovery: DiscoveryService,
    @Inject(ErrorReporter) private readonly reporter: ErrorReporter,
    @Inject(ApplicationConfig) config: ApplicationConfig,
    @Inject(HttpAdapterHost) http: HttpAdapterHost,
  ) {
    const filter = new InterlockErrorFilter(config, http, reporter);
    // The app's own are added later, and later ones win.
    config.addGlobalFilter(filter);

    // Global filters never reach gateways, nor by default a hybrid app's microservices. On routes,
    // the class's filter logs and sets Retry-After even where a global one writes the reply.
    const classes = classesOf(discovery);
    // The filter cannot hand an error to a global one that is made for each request.
    const scoped = classes.some(({ module }) =>
      [...(module?.injectables.keys() ?? [])].some(
        (token) => typeof token === 'string' && token.startsWith(APP_FILTER),
      ),
    );
    const transports = scoped ? ['ws', 'rpc'] : ['ws', 'rpc', 'http'];
    for (const each of classes) if (handles(each, ...transports)) enhance(each, 'filter', filter);
    const streams = new EventStreamErrors(reporter);
    for (const each of classes) {
      if (each.methods.some(sendsEvents)) enhance(each, 'interceptor', streams);
    }
    if (classes.some((each) => handles(each, 'rpc'))) config.getGlobalGuards().unshift(noteGlobals);
  }

  onApplicationBootstrap(): void {
    maskGraphqlErrors(this.discovery, this.reporter);
  }
}
