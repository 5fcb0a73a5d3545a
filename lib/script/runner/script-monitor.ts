import { Logger } from '@nestjs/common';
import type { Script } from '../definition.js';
import type { ScriptCall } from '../script-call.js';

/** By Redis's levels, from `LOG_DEBUG` to `LOG_WARNING`. */
const LEVELS = ['debug', 'debug', 'log', 'warn'] as const;

/** A script that is always slow must not flood the log. */
const WARN_EVERY_MS = 10_000;

/** Reports slow scripts, and the lines that scripts log. */
export class ScriptMonitor {
  private readonly logger = new Logger('Interlock');
  private readonly slow = new Map<string, { runs: number; longestMs: number; warnedAt: number }>();

  constructor(private readonly slowMs: number) {}

  /** `call`, and the others that went with it, kept Redis busy for this long. */
  timed(call: ScriptCall, durationMs: number, calls: number): void {
    if (durationMs < this.slowMs) return;
    const { name, where } = call.script;
    const stats = this.slow.get(name) ?? { runs: 0, longestMs: 0, warnedAt: -Infinity };
    this.slow.set(name, stats);
    stats.runs++;
    stats.longestMs = Math.max(stats.longestMs, durationMs);
    call.slowMs = durationMs;
    if (performance.now() - stats.warnedAt < WARN_EVERY_MS) return;
    stats.warnedAt = performance.now();
    const batch = calls > 1 ? `, in a batch of ${calls} calls` : '';
    this.logger.warn(
      `${where} is slow: it kept Redis busy for ${Math.round(durationMs)} ms${batch}.`,
    );
  }

  logged(script: Script, level: number, text: string): void {
    this.logger[LEVELS[level] ?? 'log'](`${script.where}: ${text}`);
  }

  reportOn({ name }: Script): { slowRuns: number; slowestMs: number } {
    const stats = this.slow.get(name);
    return { slowRuns: stats?.runs ?? 0, slowestMs: stats?.longestMs ?? 0 };
  }
}
