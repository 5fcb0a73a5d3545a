import { BadGatewayException, GatewayTimeoutException, Logger } from '@nestjs/common';
import { config } from './config.js';

/**
 * Calls a system outside the app, and gives up after a time or when `lost` aborts. A lock is renewed
 * for as long as its work runs, so without a time limit a partner that hangs would hold it for ever.
 */
export async function callPartner<T>(
  name: string,
  lost: AbortSignal,
  call: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  lost.throwIfAborted();
  const timeout = AbortSignal.timeout(config.PARTNER_TIMEOUT_MS);
  const signal = AbortSignal.any([lost, timeout]);
  try {
    // Not every client library heeds a signal, so the wait is ended here too.
    return await new Promise<T>((resolve, reject) => {
      signal.onabort = () => reject(signal.reason);
      call(signal).then(resolve, reject);
    });
  } catch (error) {
    lost.throwIfAborted();
    Logger.warn(`${name} failed: ${String(error)}`, 'Partners');
    if (timeout.aborted) throw new GatewayTimeoutException(`${name} did not answer in time`);
    throw new BadGatewayException(`${name} failed`);
  } finally {
    signal.onabort = null;
  }
}
