import { setTimeout as sleep } from 'node:timers/promises';
import { Injectable, Logger } from '@nestjs/common';
import { config } from '../config.js';

/**
 * STAND-IN: it takes its time and moves no money. The provider that replaces it must treat a
 * repeated `reference` as the same payment, and let an authorization lapse if it is not captured.
 */
@Injectable()
export class StandInPaymentProvider {
  private readonly logger = new Logger(StandInPaymentProvider.name);

  /** Gives `false` if the card is declined. */
  async authorize(reference: string, amountCents: number, signal: AbortSignal): Promise<boolean> {
    this.logger.log(`Authorizing ${amountCents} cents for ${reference}`);
    await sleep(config.STAND_IN_PAYMENT_MS, undefined, { signal });
    return true;
  }

  async capture(reference: string, _signal: AbortSignal): Promise<void> {
    this.logger.log(`Captured ${reference}`);
  }
}
