import type { ConnectionGroup } from '../connection/connection-group.js';
import type { RequestQueue } from '../connection/request-queue.js';
import type { Request } from '../connection/request.js';
import { setImmediate, shared } from '../timers.js';
import type { BatchScript, Operation } from './batch-script.js';
import { Batch } from './batch.js';

/** A full batch leaves at once, so that Redis works on it while Node fills the next. */
const MAX_BATCH = 64;
/** With fewer callers than this, a second batch costs more than it gains. */
const MIN_CALLERS_TO_SPLIT = 8;

/** Gathers the operations of one event-loop turn into a batch for each script and slot. */
export class Batcher {
  /** The queues whose last requests are still open. */
  private queues: RequestQueue[] = [];
  /** How many operations were under way when the last turn ended. */
  private callers = 0;

  constructor(private readonly group: ConnectionGroup) {}

  add(script: BatchScript<Operation>, queue: RequestQueue, operation: Operation): void {
    const batch =
      this.find(script, queue, operation) ?? this.open(new Batch(this.group, queue, script));
    if (batch.add(operation) >= this.fullSize) shared(() => this.group.dispatch([queue]));
  }

  /** If all callers shared one batch, Node and Redis would each idle while the other worked on it. */
  private get fullSize(): number {
    const { callers } = this;
    const isSteady = callers >= MIN_CALLERS_TO_SPLIT && this.group.deployment.pending <= callers;
    return isSteady ? Math.min(Math.ceil(callers / 2), MAX_BATCH) : MAX_BATCH;
  }

  /** Puts a request at the end of its queue, to leave when this turn ends. */
  open<R extends Request>(request: R): R {
    const { queue } = request;
    // Not nextTick, which each socket's callback drains: every request would be a batch alone.
    if (this.queues.length === 0) shared(() => setImmediate(this.flush));
    if (queue.last?.state !== 'open') this.queues.push(queue);
    this.group.adopt(request);
    queue.add(request);
    return request;
  }

  /** The script's open batch, unless the operation would overtake a call that shares a key. */
  private find(script: BatchScript<Operation>, queue: RequestQueue, { keys }: Operation) {
    if (script.alone) return undefined;
    for (let request = queue.last; request?.state === 'open'; request = request.preceding) {
      if (request instanceof Batch && request.script === script) return request as Batch<Operation>;
      if (keys && request.touches(keys)) break;
    }
    return undefined;
  }

  private readonly flush = (): void => {
    const { queues } = this;
    this.queues = [];
    this.callers = this.group.deployment.pending;
    this.group.dispatch(queues);
  };
}
