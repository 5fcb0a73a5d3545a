import { LinkedList } from '../../common/linked-list.js';
import type { SlotMove } from '../migration/slot-move.js';
import type { Connection } from './connection.js';
import type { Request } from './request.js';

/**
 * The requests for one slot that have not ended, in the order in which they must run. When one has
 * to be sent again, nothing new leaves until those that were sent after it have come back too.
 */
export class RequestQueue {
  /** Whose turn it is to be sent. */
  next: Request | undefined;
  /** The connection that has no room for `next`. */
  waitsFor: Connection | undefined;
  /** Set while its Cluster slot is being migrated. */
  move: SlotMove | undefined;
  /** Set while it takes calls whose timeout began earlier. */
  heldSince: number | undefined;
  /** Whether it has carried a request without a receipt. */
  mixed = false;
  /** Its group is sending from it, further up the stack. */
  advancing = false;
  private readonly requests = new LinkedList<Request>();

  constructor(
    /** A slot, or the address of one server. */
    readonly target: number | string,
  ) {}

  get last(): Request | undefined {
    return this.requests.last;
  }

  add(request: Request): void {
    request.place = this.requests.add(request);
    this.next ??= request;
  }

  /** Puts the second part of a request that was split right behind the first. */
  insert(request: Request, after: Request): void {
    request.place = after.place!.append(request);
    this.rewind();
  }

  remove(request: Request): void {
    if (this.next === request) this.skip();
    request.place!.remove();
  }

  skip(): void {
    this.next = this.next!.following;
  }

  /** Goes back to the first request that has yet to be sent. */
  rewind(): void {
    let request = this.requests.first;
    while (request && request !== this.next && request.state !== 'queued') {
      request = request.following;
    }
    this.next = request;
  }
}
