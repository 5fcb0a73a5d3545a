import { randomBytes } from 'node:crypto';
import type { KeySpace } from '../key-space.js';

/**
 * Names batches and the keys that keep their replies. A key is used again once no copy of its last
 * batch can be under way, so Redis holds about as many receipts as there are batches in flight.
 */
export class Receipts {
  private readonly owner = randomBytes(9).toString('base64url');
  private readonly free: number[] = [];
  private made = 0;
  private batches = 0;

  constructor(private readonly keys: KeySpace) {}

  nextId(): number {
    return ++this.batches;
  }

  take(): number {
    return this.free.pop() ?? this.made++;
  }

  giveBack(receipt: number): void {
    this.free.push(receipt);
  }

  keyOf(receipt: number, slot: number): string {
    return this.keys.keyIn(slot, `receipt:${this.owner}:${receipt}`);
  }
}
