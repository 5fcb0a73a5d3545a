import { InterlockError } from '../common/errors.js';

/** A queued command that took effect. */
export interface AppliedCommand {
  /** Its place in the queue, from 0. */
  index: number;
  /** The command's name. */
  command: string;
  /** What Redis answered. */
  reply: unknown;
}

/** A queued command that Redis refused. */
export interface FailedCommand {
  /** Its place in the queue, from 0. */
  index: number;
  /** The command's name. */
  command: string;
  /** Redis's message. */
  reason: string;
}

/**
 * A transaction met a conflict on every attempt (`TRANSACTION_CONFLICT`, 409), or one of its commands
 * failed (`TRANSACTION_FAILED`, 500). Redis does not undo the other commands: see `applied`.
 */
export class TransactionError extends InterlockError {
  constructor(
    where: string,
    /** How often the callback ran. */
    readonly attempts: number,
    /** The commands that took effect. */
    readonly applied: readonly AppliedCommand[] = [],
    /** The commands that Redis refused. */
    readonly failed: readonly FailedCommand[] = [],
  ) {
    super(failed[0] ? 'TRANSACTION_FAILED' : 'TRANSACTION_CONFLICT', {
      ...(failed[0] ? { message: 'A transaction failed' } : { status: 409, message: 'Conflict' }),
      detail: `${where}: ${causeOf(attempts, failed[0])}. Applied: ${applied.length || 'no'} command(s).`,
    });
  }
}

function causeOf(attempts: number, failed: FailedCommand | undefined): string {
  if (failed) return `${failed.command} (at index ${failed.index}) failed: ${failed.reason}`;
  return `a watched key changed during each of ${attempts} attempt(s)`;
}
