import type { ExecutionContext } from '@nestjs/common';
import { Attachment } from '../../common/attachment.js';
import { IdempotencyError } from '../../common/idempotency.error.js';
import { checkKeySize, encodeKey, partsOf } from '../../common/keys.js';
import { acknowledgeRepeat } from '../../nest/brokers.js';
import { nameOf } from '../../nest/decorated-method.js';
import { requestOf, setHeader } from '../../nest/execution-context.js';
import { answersByItself } from '../../nest/internals.js';
import type { Around, Call } from '../../nest/layer.js';
import { tellReplay } from '../../nest/replays.js';
import { Claim } from '../claim.js';
import { fingerprintOf } from '../fingerprint.js';
import type { Flights } from '../flights.js';
import { IdempotencyKeyError, idempotencyKeyOf } from '../http/idempotency-key.js';
import { contentOf, isMultipart } from '../http/request-content.js';
import type { Response } from '../http/response-tap.js';
import { REPLAYED_HEADER, replayResponse } from '../http/sent-response.js';
import { Kind } from '../outcome.js';
import type { OnceRun } from '../run.js';
import { currentRun, HandlerRun } from './handler-run.js';
import { HiddenFields } from './hidden-fields.js';
import type { IdempotentSettings } from './idempotent.options.js';

type Next = () => Promise<unknown>;

/** What has become of one request. */
interface Visit {
  readonly context: ExecutionContext;
  /** Set if its key was claimed around the request, and not around the method. */
  claimed?: boolean;
  run?: HandlerRun;
  /** Gives a recorded result in the method's place. */
  replay?: () => unknown;
  /** The run that the request began in. A call of the method within any other is its own doing. */
  readonly within: OnceRun | undefined;
  /** The latest tries of the request and of the method. An interceptor may retry either. */
  request?: Promise<unknown>;
  method?: Promise<unknown>;
}

/** A retry waits for the try before it, whose ending may be all that it needs. */
const after = (earlier: Promise<unknown> | undefined, next: Next) =>
  earlier ? earlier.then(next, next) : next();

/** What one `@Idempotent` does, as three layers from the outside in. */
export class IdempotentMethod {
  private readonly visits = new Attachment<Visit>();
  private readonly runs = new Attachment<HandlerRun>();
  private readonly hiddenFields: HiddenFields;

  constructor(
    private readonly flights: Flights,
    private readonly settings: IdempotentSettings,
    private readonly key: string | symbol,
    private readonly where: string,
  ) {
    this.hiddenFields = new HiddenFields(flights.modules);
  }

  /** A route's key is claimed before its pipes, which may well refuse what the first call has made. */
  readonly aroundRequest: Around = (call, next) => {
    const [request, context] = call.args as [unknown, ExecutionContext];
    const claimed = context.getType() === 'http' && !this.settings.by && !isMultipart(request);
    const visit: Visit = this.visits.get(context) ?? { context, claimed, within: currentRun() };
    this.visits.set(context, visit);
    this.visits.set(call.request!, visit);
    return (visit.request = after(visit.request, () => {
      const kept = visit.run?.kept;
      if (kept && 'error' in kept) return Promise.reject(kept.error);
      return claimed && !kept ? this.claim(call, visit, next, context.getClass()) : next();
    }));
  };

  readonly aroundMethod: Around = async (call, next) => {
    const { by, scope, servesClients } = this.settings;
    const type = (call.self as object).constructor;
    const visit = call.request && this.visits.get(call.request);
    if (!visit || visit.within !== currentRun()) {
      // A handler that other code calls has no request to read a header or a scope from.
      return !by || (scope && servesClients) ? next() : this.claim(call, undefined, next, type);
    }
    return (visit.method = after(visit.method, async () => {
      if (visit.replay) {
        tellReplay(call, visit.context);
        return visit.replay();
      }
      if (visit.run?.kept) return visit.run.repeat();
      if (!visit.claimed) return this.claim(call, visit, next, type);
      if (visit.run) this.runs.set(call, visit.run);
      return next();
    }));
  };

  /** Inside the method's limits and locks. */
  readonly aroundWork: Around = (call, next) => this.runs.get(call)?.start(call, next) ?? next();

  private async claim(call: Call, visit: Visit | undefined, next: Next, type: object) {
    const context = visit?.context;
    // A message handler without a scope has no visit. If it calls itself, that is not its request.
    const paidBy = context ?? (currentRun() ? undefined : call.request?.context);
    let claim, result;
    try {
      claim = await this.claimOf(call, context, type);
      result = claim && (await this.flights.enter(claim));
    } catch (error) {
      // Not after an outage: an interceptor may retry that, and the handler then has a cost to settle.
      if (error instanceof IdempotencyError || error instanceof IdempotencyKeyError)
        tellReplay(call, paidBy);
      throw error;
    }
    if (!claim || result === undefined) return next();
    if (typeof result !== 'string') {
      const run = new HandlerRun(result, context, this.hiddenFields);
      if (visit) visit.run = run;
      this.runs.set(call, run);
      return run.around(next);
    }
    tellReplay(call, paidBy);
    if (context?.getType() !== 'http') {
      acknowledgeRepeat(call.args, this.flights.modules);
      return claim.valueIn(result);
    }
    const response = context.getArgByIndex<Response>(1);
    if (result[0] === Kind.response)
      return replayResponse(response, result, answersByItself(context));
    // The first call's response was never made, so interceptors have yet to see its result.
    visit!.replay = () => {
      setHeader(response, REPLAYED_HEADER, 'true');
      return claim.valueIn(result);
    };
    return visit!.claimed ? next() : visit!.replay();
  }

  private async claimOf(call: Call, context: ExecutionContext | undefined, type: object) {
    const { settings, where } = this;
    const { by, scope, fingerprint, header, required } = settings;
    const ofRequest = context ? [requestOf(context), context] : call.args;
    const id: unknown = by
      ? await by(...call.args)
      : idempotencyKeyOf(ofRequest[0], header, required);
    if (!by && id === undefined) return undefined;
    const owner = scope ? encodeKey(partsOf(await scope(...ofRequest)), where) : undefined;
    // Not the class that declares the method: two subclasses that handle one event must both run.
    const name = settings.name ?? nameOf(type, this.key);
    const start = encodeKey(name, where) + (owner ? `:${owner}` : '');
    const key = checkKeySize(`${start}:${encodeKey(partsOf(id), where)}`, where);

    let asked: unknown;
    const transport = fingerprint === undefined && context?.getType<string>();
    if (fingerprint) asked = await fingerprint(...(by ? call.args : ofRequest));
    else if (transport === 'http') asked = contentOf(ofRequest[0]);
    else if (transport === 'graphql' && !by) asked = context!.getArgByIndex(1);
    // Two scopes can spell one key out of different parts. They then get an error, not a result.
    const digest = fingerprintOf(owner ? [owner, asked] : asked, where);
    const cancellation = () => call.request?.hangUp() ?? call.unsubscribed;
    return new Claim(key, name, digest, settings.run, cancellation);
  }
}
