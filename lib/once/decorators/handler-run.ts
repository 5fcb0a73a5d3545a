import type { ExecutionContext } from '@nestjs/common';
import { ConfigurationError } from '../../common/errors.js';
import { requestStore } from '../../common/request-store.js';
import { answersByItself } from '../../nest/internals.js';
import type { Call } from '../../nest/layer.js';
import { ResponseRecorder } from '../http/response-recorder.js';
import type { Response } from '../http/response-tap.js';
import { encodeError, encodeValue, holdsValue, Kind, STREAM } from '../outcome.js';
import { freesKey } from '../run.js';
import type { OnceRun, Run } from '../run.js';
import type { HiddenFields } from './hidden-fields.js';

type Ending = { value: unknown; streamed: boolean } | { error: unknown };

export const runContext = requestStore<OnceRun>();

/**
 * The run of the innermost `@Idempotent` or `@OncePerTick` method, or `undefined` outside one.
 *
 * @example
 * @Idempotent({ by: (orderId) => orderId, onAbandoned: 'rerun' })
 * async charge(orderId: string) {
 *   if (currentRun()!.attempt > 1 && (await wasCharged(orderId))) return;
 *   await payments.charge(orderId);
 * }
 */
export function currentRun(): OnceRun | undefined {
  return runContext.getStore();
}

/**
 * A run whose work is a decorated method. Pipes, limits and locks lie between the claim and the method,
 * and can refuse the call before it or fail it afterwards. The record follows the method alone.
 */
export class HandlerRun {
  /** How the method has ended, unless that frees the key. */
  kept: Ending | undefined;
  private ending: Ending | undefined;
  /** Never rejects. Unset until the method starts. */
  private work: Promise<unknown> | undefined;
  private closed = false;
  private readonly recorder: ResponseRecorder | undefined;
  private readonly transport: string | undefined;

  constructor(
    private readonly run: Run,
    private readonly context: ExecutionContext | undefined,
    private readonly hiddenFields: HiddenFields,
  ) {
    this.transport = context?.getType<string>();
    if (this.transport !== 'http') return;
    this.recorder = new ResponseRecorder(context!.getArgByIndex<Response>(1), {
      hasEnded: () => this.ending !== undefined,
      isCaller: () => currentRun() === run,
    });
  }

  /** Runs everything inside the claim, and then ends the run. */
  async around(next: () => Promise<unknown>): Promise<unknown> {
    try {
      return await next();
    } finally {
      this.closed = true;
      await this.work;
      const ended = this.end();
      if (ended) await ended.then(this.recorder?.release);
    }
  }

  /** Runs the method itself. */
  start(call: Call, next: () => Promise<unknown>): Promise<unknown> {
    if (call.unsubscribed?.aborted) return next();
    // An inner interceptor may have timed out during the pipes, and the key been given back.
    if (this.closed) throw new ConfigurationError('The request ended before its handler began.');
    this.run.assertHeld();
    this.ending = undefined;
    const result = runContext.run(this.run, next);
    this.work = result.then(
      (value) => (this.kept = this.ending = { value, streamed: call.streams === true }),
      (error: unknown) => {
        this.ending = { error };
        if (!freesKey(this.run.claim, error, !this.keepsErrors)) this.kept = this.ending;
      },
    );
    return result;
  }

  /** What was kept, in the method's place, for an interceptor that retries. */
  repeat(): unknown {
    const ending = this.kept!;
    if ('error' in ending) throw ending.error;
    if (ending.streamed) throw this.run.claim.refusal('RESULT_NOT_KEPT', STREAM.slice(1));
    return ending.value;
  }

  private get keepsErrors(): boolean {
    return this.transport === 'http' || this.transport === 'graphql';
  }

  /** Gives nothing if the run has to go on until the response has been made. */
  private end(): Promise<void> | undefined {
    const { run, ending, recorder, keepsErrors } = this;
    if (!ending) return run.free();
    const failure = 'error' in ending ? ending : undefined;
    const frees = !this.kept;
    if (frees && keepsErrors) return run.free(failure);
    if (!recorder)
      return failure ? run.fail(failure.error, frees) : run.finish(this.unsent(ending));
    void recorder
      .outcome()
      .then((sent) => run.finish(sent ?? this.unsent(ending), failure))
      .then(recorder.release);
    return undefined;
  }

  /** The outcome for a method's own result. A replay gives it in the method's place. */
  private unsent(ending: Ending): string {
    if ('error' in ending) return encodeError(ending.error);
    if (ending.streamed) return STREAM;
    // GraphQL's date scalars take nothing but a Date.
    const { outcome, plain } = encodeValue(ending.value, this.transport === 'graphql');
    // Without its class, a serializer would let through what it is meant to hide.
    if (this.recorder) {
      const replayable = plain && !answersByItself(this.context!);
      return replayable ? outcome : `${Kind.notKept}its response was never made`;
    }
    // In GraphQL the schema says which fields are shown.
    if (plain || !holdsValue(outcome) || this.transport === 'graphql') return outcome;
    const hides = this.hiddenFields.areIn(ending.value);
    return hides ? `${Kind.notKept}it has fields that a serializer hides` : outcome;
  }
}
