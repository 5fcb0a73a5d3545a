import { InterlockError } from '../common/errors.js';
import type { ReportedKey } from '../common/keys.js';

/** The lock was still busy after `wait`. */
export class LockTimeoutError extends InterlockError {
  override readonly retryAfterMs: number = 1000;

  constructor(
    /** The lock's key. */
    readonly key: ReportedKey,
    /** How long the call waited. */
    readonly waitedMs: number,
    /** What the developer can do about it. The response's body leaves it out. */
    hint?: string,
  ) {
    const detail = `The lock ${JSON.stringify(key)} was still busy after ${Math.round(waitedMs)} ms.`;
    super('LOCK_TIMEOUT', {
      status: 409,
      message: 'The resource is busy',
      detail: hint ? `${detail} ${hint}` : detail,
    });
    if (hint) this.message += `. ${hint}`;
  }
}

/** The lock ended before the work did, so someone else may have held it meanwhile. */
export class LockLostError extends InterlockError {
  /** Throw one yourself when your database refuses a stale fence. */
  constructor(
    /** The lock's key. */
    readonly key: ReportedKey,
    /** How it was lost. */
    readonly reason: string,
    cause?: unknown,
  ) {
    const detail = `The lock ${JSON.stringify(key)} is no longer held: ${reason}.`;
    super('LOCK_LOST', { message: 'A lock is no longer held', detail, cause });
  }
}
