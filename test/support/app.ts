import { Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { InterlockModule } from 'nestjs-interlock';
import { onCleanup } from './cleanup.js';

/** A Nest logger that keeps its lines as `level: message`. */
export function recordingLogger() {
  const lines: string[] = [];
  const record = (level) => (message) => void lines.push(`${level}: ${message}`);
  const levels = ['log', 'warn', 'error', 'debug', 'verbose'];
  return { lines, ...Object.fromEntries(levels.map((level) => [level, record(level)])) } as any;
}

/** A root module with `InterlockModule.forRoot(options)` and the given metadata. */
export function rootModule(options, { imports = [], ...metadata }: any = {}) {
  const interlock = InterlockModule.forRoot({ shutdownGrace: 0, ...options });
  @Module({ imports: [interlock, ...imports], ...metadata })
  class TestModule {}
  return TestModule;
}

/** Boots an app with no HTTP server. */
export async function startApp(options, { logger = false, ...metadata }: any = {}) {
  const app = await NestFactory.createApplicationContext(rootModule(options, metadata), {
    logger,
    abortOnError: false,
  });
  onCleanup(() => app.close());
  return app;
}

/** Boots an app that listens on loopback, on Express unless `adapter` is given. */
export async function startHttpApp(
  options,
  { logger = false, adapter, configure, ...metadata }: any = {},
) {
  const root = rootModule(options, metadata);
  const settings = { logger, abortOnError: false, forceCloseConnections: true };
  const app = await (adapter
    ? NestFactory.create(root, adapter, settings)
    : NestFactory.create(root, settings));
  onCleanup(() => app.close());
  await configure?.(app);
  await app.listen(0, '127.0.0.1');
  return { app, url: await app.getUrl() };
}
