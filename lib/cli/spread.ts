import type { INestApplicationContext as App } from '@nestjs/common';
import { setTimeout as sleep } from 'node:timers/promises';
import { ConnectionManager } from '../redis/connection-manager.js';
import { isAtWork } from '../redis/spread/first-release.js';
import { SPREAD_HINT } from '../redis/spread/spreader.js';
import type { Options } from './commands.js';
import { ok, warn } from './findings.js';
import type { Finding } from './findings.js';
import { json, print } from './output.js';

const RETRY_MS = 500;
const SPREAD = 'The keys are spread over 128 slots (format 2).';
const EVEN = 'The keys are in 16 slots (format 1), which these primaries can share evenly.';

/** For `doctor`: how evenly a Cluster's primaries share the package's keys. */
export function spreadFindings({ keys, spreader }: ConnectionManager): Finding[] {
  if (!keys.canSpread) return [];
  if (keys.format === 2) return [ok('spread', SPREAD)];
  if (keys.format === 'spreading')
    return [ok('spread', 'The keys are being spread over 128 slots.')];
  if (!spreader.isDue) return [ok('spread', EVEN)];
  const message = 'The keys are in 16 slots (format 1), so the primaries get uneven shares.';
  const fix = spreader.pinned ? SPREAD_HINT : 'Start an app, which spreads them if its ACL allows.';
  return [warn('spread', message, fix)];
}

/** Takes a Cluster to format 2. Running apps help, and finish the work if this process is stopped. */
export async function spread(app: App, options: Options): Promise<boolean> {
  const manager = app.get(ConnectionManager);
  const { keys, spreader } = manager;
  const end = async (success: boolean, message: string) => {
    await print(`${options.json ? json({ format: keys.format, message }) : message}\n`);
    return success;
  };
  await manager.ping();
  if (!keys.canSpread)
    return end(false, 'Only a Cluster, with no hash tag in keyPrefix, can be spread.');
  if (keys.format === 1) {
    if (!spreader.isDue) return end(true, EVEN);
    if (await isAtWork(manager))
      return end(false, 'A process of release 0.1.0 is at work here. Stop them all first.');
    await spreader.begin();
  }
  for (let left, told; (left = await spreader.proceed()) > 0; told = left) {
    if (left !== told && !options.json) await print(`Slots left to empty: ${left}.\n`);
    await sleep(RETRY_MS);
  }
  return end(true, SPREAD);
}
