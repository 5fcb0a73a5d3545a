import type { Provider } from '@nestjs/common';
import { RedisScriptRunner } from './runner/redis-script-runner.js';
import { ScriptRunner } from './script-runner.js';
import { ScriptService } from './script.service.js';

export const scriptProviders: Provider[] = [
  ScriptService,
  { provide: ScriptRunner, useClass: RedisScriptRunner },
];
