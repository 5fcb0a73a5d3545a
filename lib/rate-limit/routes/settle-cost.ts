import { Logger } from '@nestjs/common';
import { checkText } from '../../common/checks.js';
import { ConfigurationError, detailOf } from '../../common/errors.js';
import { checkCost } from '../policy.js';
import type { Amount } from '../rate-limit.options.js';
import { currentLimits } from './limit-enforcer.js';

const WHERE = 'settleCost';

function report(error: unknown): false {
  new Logger('Interlock').error(`${WHERE}: the estimate may still stand. ${detailOf(error)}`);
  return false;
}

function noLimit(name: string | undefined): ConfigurationError {
  const limit = name === undefined ? 'no limit' : `no limit named ${JSON.stringify(name)}`;
  return new ConfigurationError(
    `${WHERE}: found ${limit} that has a "cost" option on the running handler or method. ` +
      'Add the estimate to its @RateLimited, be that only "cost: 1".',
  );
}

/**
 * Inside a limited handler or method, makes `actual` the charge of each limit that has a `cost`
 * option, or of the one that is named. Throws if there is none: write `cost: 1` where the default
 * is the estimate. Also throws unless `actual` is a whole number of 0 or more, but only logs if none
 * of those limits is enforced. It need not be awaited: a failure of Redis is logged, and gives false.
 *
 * @example
 * @RateLimited({ limit: 100_000, window: '1h', cost: 2000, byRequest: (req) => req.tenant.id })
 * async chat(@Body('prompt') prompt: string) {
 *   const reply = await this.model.complete(prompt);
 *   settleCost(reply.usage.totalTokens);
 *   return reply;
 * }
 */
export function settleCost(actual: Amount, name?: string): Promise<boolean> {
  const limits = currentLimits.getStore();
  let cost: number;
  try {
    cost = checkCost(actual, WHERE, 'actual');
    if (name !== undefined) checkText(name, WHERE, 'name');
    if (!limits?.hasCost(name)) throw noLimit(name);
  } catch (error) {
    // A limit that is not enforced fails no call. An unknown name may have meant any of them.
    const meant = limits?.hasCost(name) ? name : undefined;
    if (!limits?.hasCost(meant) || limits.enforcesCost(meant)) throw error;
    return Promise.resolve(report(error));
  }
  const settling = limits.settleCost(cost, name).map((each) => each.catch(report));
  return Promise.all(settling).then((settled) => settled.includes(true));
}
