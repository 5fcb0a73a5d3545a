import { onAbort } from '../../common/abort.js';
import { ConfigurationError } from '../../common/errors.js';
import type { LockLostError } from '../lock.errors.js';
import type { LockHandle, LockScope } from './lock-handle.js';

/** The locks of one `withLocks` call, as one. */
export class LockHandleGroup implements LockScope {
  readonly handles = new Map<string, LockHandle>();
  private controller: AbortController | undefined;

  constructor(
    private readonly keys: readonly string[],
    readonly outer: LockScope | undefined,
  ) {}

  get locks(): LockHandle[] {
    return this.keys.map((key) => this.handles.get(key)!);
  }

  private get first(): LockHandle {
    return this.handles.get(this.keys[0]!)!;
  }

  get key() {
    return this.first.key;
  }

  get fence(): number {
    return this.first.fence;
  }

  get active(): boolean {
    return [...this.handles.values()].some((handle) => handle.active);
  }

  get signal(): AbortSignal {
    if (this.controller) return this.controller.signal;
    const controller = (this.controller = new AbortController());
    for (const { signal } of this.handles.values()) {
      if (signal.aborted) controller.abort(signal.reason);
      else onAbort(signal, () => controller.abort(signal.reason));
    }
    return controller.signal;
  }

  holding(owner: object, key: string): LockHandle | undefined {
    return this.handles.get(key)?.holding(owner, key);
  }

  assertHeld(): void {
    for (const handle of this.handles.values()) handle.assertHeld();
  }

  async release(): Promise<boolean> {
    return (await this.each((handle) => handle.release())).every(Boolean);
  }

  /** Ends them all in one batch, and gives the first loss, if there was one. */
  async end(): Promise<LockLostError | undefined> {
    let lost: LockLostError | undefined;
    for (const handle of this.handles.values()) void handle.end();
    for (const handle of this.handles.values())
      if (!(await handle.end())) lost ??= handle.lease.lost;
    return lost;
  }

  async extend(lease: unknown): Promise<void> {
    await this.each((handle) => handle.extend(lease));
  }

  async downgrade(): Promise<void> {
    await this.each((handle) => handle.downgrade());
  }

  async handOver(within?: unknown): Promise<string> {
    if (this.handles.size === 1) return this.first.handOver(within);
    throw new ConfigurationError('Lock.handOver: this call holds several locks. Hand over each.');
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.release();
  }

  private each<T>(act: (handle: LockHandle) => Promise<T>): Promise<T[]> {
    return Promise.all([...this.handles.values()].map(act));
  }
}
