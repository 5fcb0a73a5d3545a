import { setTimeout as sleep } from 'node:timers/promises';
import { Injectable } from '@nestjs/common';

/** STAND-IN for a slow system outside Redis, which takes one change to a sale at a time. */
@Injectable()
export class StandInWarehouse {
  async setAside(_saleId: string, _quantity: number): Promise<void> {
    await sleep(300);
  }
}
