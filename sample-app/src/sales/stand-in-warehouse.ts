import { setTimeout as sleep } from 'node:timers/promises';
import { Injectable } from '@nestjs/common';

/** STAND-IN for a slow system outside Redis, which takes one change to a sale at a time. */
@Injectable()
export class StandInWarehouse {
  /** Gives `false` if the warehouse has too few items. */
  async setAside(_saleId: string, _quantity: number, signal: AbortSignal): Promise<boolean> {
    await sleep(300, undefined, { signal });
    return true;
  }
}
