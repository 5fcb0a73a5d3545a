import type { INestApplicationContext as App } from '@nestjs/common';
import { setTimeout as sleep } from 'node:timers/promises';
import { RedisRefusedError } from '../common/errors.js';
import { LockService } from '../lock/index.js';
import { isUnnamed } from '../lock/inspector.js';
import { ConnectionManager } from '../redis/connection-manager.js';
import { BASE_SLOTS } from '../redis/key-space.js';
import { hasConnected, hasLease, isAtWork } from '../redis/spread/first-release.js';
import { SPREAD_HINT } from '../redis/spread/spreader.js';
import type { Options } from './commands.js';
import { fail, ok, warn } from './findings.js';
import type { Finding } from './findings.js';
import { json, print } from './output.js';

const RETRY_MS = 500;
const SPREAD = 'The keys are spread over 128 slots (format 2).';
const EVEN = 'The keys are in 16 slots (format 1), which these primaries can share evenly.';

const STOP_IT =
  'Stop all its processes, and try again: their calls show for a few seconds, and their locks ' +
  'until the leases end.';

/** A waiter of this release takes a lock's expiry away, so then only its owner tells whose it is. */
async function hasUnnamedOwner(app: App): Promise<boolean> {
  for await (const { owners } of app.get(LockService).list())
    if (owners.some(isUnnamed)) return true;
  return false;
}

/** What shows that release 0.1.0 is still in use, if anything does. */
async function firstReleaseIn(app: App): Promise<string | undefined> {
  const manager = app.get(ConnectionManager);
  const inFormat1 = manager.keys.format === 1;
  // Past format 1, most Clusters have never seen it, and are spared the scans.
  if (!inFormat1 && !(await hasConnected(manager, BASE_SLOTS))) return undefined;
  if (await isAtWork(manager)) return 'Release 0.1.0 is at work here.';
  const holds = (await hasLease(manager)) || (inFormat1 && (await hasUnnamedOwner(app)));
  return holds ? 'Release 0.1.0 holds a lease here.' : undefined;
}

async function firstReleaseFinding(app: App): Promise<Finding | undefined> {
  try {
    const sign = await firstReleaseIn(app);
    const harm = 'It does not see the locks and counts of keys that are spread.';
    return sign ? fail('spread', `${sign} ${harm}`, STOP_IT) : undefined;
  } catch (error) {
    if (!(error instanceof RedisRefusedError)) throw error;
    return warn('spread', 'Release 0.1.0 cannot be looked for.', 'Allow SCAN and PTTL.');
  }
}

/** For `doctor`: how evenly a Cluster's primaries share the package's keys, and whether that is safe. */
export async function spreadFindings(app: App): Promise<Finding[]> {
  const { keys, spreader } = app.get(ConnectionManager);
  if (!keys.canSpread) return [];
  const problem = keys.format !== 1 && (await firstReleaseFinding(app));
  if (problem) return [problem];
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
  if (keys.format === 1 && !spreader.isDue) return end(true, EVEN);
  const sign = await firstReleaseIn(app);
  if (sign) return end(false, `${sign} ${STOP_IT}`);
  if (keys.format === 1) await spreader.begin();
  for (let left, told; (left = await spreader.proceed()) > 0; told = left) {
    if (left !== told && !options.json) await print(`Slots left to empty: ${left}.\n`);
    await sleep(RETRY_MS);
  }
  return end(true, SPREAD);
}
