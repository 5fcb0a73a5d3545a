import { context } from '@opentelemetry/api';
import { AsyncLocalStorageContextManager } from '@opentelemetry/context-async-hooks';
import { MeterProvider, MetricReader } from '@opentelemetry/sdk-metrics';
import {
  BasicTracerProvider,
  InMemorySpanExporter,
  SimpleSpanProcessor,
} from '@opentelemetry/sdk-trace-base';
import { InterlockOpenTelemetryModule } from 'nestjs-interlock/opentelemetry';
import { startApp } from '../support/app.js';
import { onCleanup } from '../support/cleanup.js';

class OnDemandReader extends MetricReader {
  async onShutdown() {}
  async onForceFlush() {}
}

/** The real SDK, exporting to memory. */
export function startSdk() {
  context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable());
  onCleanup(() => context.disable());
  const exporter = new InMemorySpanExporter();
  const reader = new OnDemandReader();
  const tracerProvider = new BasicTracerProvider({
    spanProcessors: [new SimpleSpanProcessor(exporter)],
  });
  const meterProvider = new MeterProvider({ readers: [reader] });
  const metrics = async () =>
    (await reader.collect()).resourceMetrics.scopeMetrics.flatMap((scope) => scope.metrics);
  return {
    providers: { tracerProvider, meterProvider },
    spans: (name?) => exporter.getFinishedSpans().filter((span) => !name || span.name === name),
    metrics,
    /** A metric's values, by its attribute values joined with spaces. */
    points: async (name): Promise<Record<string, any>> => {
      const found = (await metrics()).find((metric) => metric.descriptor.name === name);
      const points: any[] = found?.dataPoints ?? [];
      return Object.fromEntries(
        points.map((p) => [Object.values<string>(p.attributes).join(' '), p.value]),
      );
    },
    /** Runs `work` in a span of its own, and gives the span's id. */
    traced: (work) =>
      tracerProvider.getTracer('test').startActiveSpan('request', async (span) => {
        await work();
        span.end();
        return span.spanContext().spanId;
      }),
  };
}

export async function startObserved(options, { telemetry = {}, providers = [] } = {}) {
  const sdk = startSdk();
  const imports = [InterlockOpenTelemetryModule.forRoot({ ...sdk.providers, ...telemetry })];
  return { ...sdk, app: await startApp(options, { imports, providers }) };
}

export const parentOf = (span) => span.parentSpanContext?.spanId;
export const msOf = ({ duration }) => duration[0] * 1000 + duration[1] / 1e6;
