import { Module } from '@nestjs/common';
import type { DynamicModule } from '@nestjs/common';
import { metrics, trace } from '@opentelemetry/api';
import type { MeterProvider, TracerProvider } from '@opentelemetry/api';
import { checkBoolean, checkKnown } from '../common/checks.js';
import { InterlockEvents } from '../common/events.js';
import { recordMetrics } from './metrics.js';
import { recordSpans } from './spans.js';

/** The options of `InterlockOpenTelemetryModule`. */
export interface InterlockOpenTelemetryOptions {
  /** Where spans go. Default: the global provider. */
  tracerProvider?: TracerProvider;
  /** Where metrics go. Default: the global provider, registered before the app is created. */
  meterProvider?: MeterProvider;
  /** Records no span for a call that is outside any trace. Default `false`. */
  requireParentSpan?: boolean;
}

const SCOPE = 'nestjs-interlock';
const WHERE = 'InterlockOpenTelemetryModule.forRoot';

function instrument(events: InterlockEvents, options: InterlockOpenTelemetryOptions): true {
  checkKnown(options, ['tracerProvider', 'meterProvider', 'requireParentSpan'], WHERE);
  const { tracerProvider = trace, meterProvider = metrics, requireParentSpan = false } = options;
  const parentsOnly = checkBoolean(requireParentSpan, WHERE, 'requireParentSpan');
  recordSpans(events, tracerProvider.getTracer(SCOPE), parentsOnly);
  recordMetrics(events, meterProvider.getMeter(SCOPE));
  return true;
}

/**
 * Records spans and metrics for locks, limits and scripts. They carry names, and never a key, a
 * subject or an error's text.
 *
 * @example
 * @Module({ imports: [InterlockModule.forRoot(), InterlockOpenTelemetryModule.forRoot()] })
 * export class AppModule {}
 */
@Module({})
export class InterlockOpenTelemetryModule {
  /** Import it once, beside `InterlockModule`. */
  static forRoot(options: InterlockOpenTelemetryOptions = {}): DynamicModule {
    // A factory runs before any `onModuleInit`, and so hears of an outage at boot.
    const useFactory = (events: InterlockEvents) => instrument(events, options);
    return {
      module: InterlockOpenTelemetryModule,
      providers: [{ provide: Symbol(SCOPE), useFactory, inject: [InterlockEvents] }],
    };
  }
}
