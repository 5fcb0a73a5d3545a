import { InterlockError } from './errors.js';

const KINDS = {
  ID_REUSED: [422, 'This id was already used for a different request'],
  IN_PROGRESS: [409, 'The first request with this id is still running'],
  OUTCOME_UNKNOWN: [409, 'The first request with this id was interrupted, and may have had effect'],
  RESULT_NOT_KEPT: [410, 'The first request with this id has run, but its result was not kept'],
} as const;

/** Why a repeat was refused. */
export type IdempotencyCode = keyof typeof KINDS;

/** The id has been used before, and this call can neither run nor get the first one's result. */
export class IdempotencyError extends InterlockError {
  /** `ID_REUSED` (422), `IN_PROGRESS` (409), `OUTCOME_UNKNOWN` (409) or `RESULT_NOT_KEPT` (410). */
  declare readonly code: IdempotencyCode;
  override readonly retryAfterMs?: number;

  constructor(
    code: IdempotencyCode,
    detail: string,
    /** For `runOnce`, the script's name. */
    readonly script?: string,
  ) {
    super(code, { status: KINDS[code][0], message: KINDS[code][1], detail });
    if (code === 'IN_PROGRESS') this.retryAfterMs = 1000;
  }

  /** @internal */
  static reusedBy(script: string): IdempotencyError {
    const detail = `Script "${script}" has already run under this id, with other arguments.`;
    return new IdempotencyError('ID_REUSED', detail, script);
  }
}
