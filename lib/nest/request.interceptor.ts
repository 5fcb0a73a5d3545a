import { Inject, Injectable, Optional } from '@nestjs/common';
import type { CallHandler, ExecutionContext, NestInterceptor } from '@nestjs/common';
import { isObservable, Observable, Subscription } from 'rxjs';
import type { Subscriber } from 'rxjs';
import { onAbort } from '../common/abort.js';
import { restoreStores, saveStores } from '../common/request-store.js';
import { DecoratedMethod, decorateMethod } from './decorated-method.js';
import { hangUpOf, requestOf } from './execution-context.js';
import { place } from './internals.js';
import { APP_SERVICES } from './layer.js';
import type { AppServices, Call, Chain, Held, Layer } from './layer.js';
import { compose, handlerContext } from './method-wrapper.js';
import { endOnLoss } from './streams.js';

const REQUEST_LAYERS = Symbol('REQUEST_LAYERS');

const HANDLING = Symbol('HANDLING');

type Handling = NonNullable<ReturnType<typeof handlerContext.getStore>>;
type MarkedContext = ExecutionContext & { [HANDLING]?: [request: Handling, stores: unknown[]] };

/** Runs the inner interceptors and the handler as a part of this request. */
function handling<T>(request: Handling, run: () => T): T {
  (request.context as MarkedContext)[HANDLING] = [request, saveStores()];
  return handlerContext.run(request, run);
}

/**
 * Goes last on a class or a handler. An interceptor that queues calls goes on in another request's async
 * context, or in none, where the handler would see that request's locks and run in place of its own.
 */
export const resumeRequest: NestInterceptor = {
  intercept(context: MarkedContext, next) {
    const saved = context[HANDLING];
    if (!saved || handlerContext.getStore()?.context === context) return next.handle();
    const [request, stores] = saved;
    return restoreStores(stores, () => handlerContext.run(request, () => next.handle()));
  },
};

/** The layers that a class or a handler puts around its requests, from the top down. */
export function requestLayersOf(target: object): Layer[] {
  return (Reflect.getMetadata(REQUEST_LAYERS, target) as Layer[] | undefined) ?? [];
}

/** Adds a layer around the requests of the class or method that a decorator was called for. */
export function addRequestLayer(
  [target, key, descriptor]: [object, (string | symbol)?, PropertyDescriptor?],
  layer: Layer,
): void {
  if (key !== undefined) decorateMethod(layer.decorator, [target, key, descriptor]).tracked = true;
  const owner = (descriptor?.value ?? target) as object;
  Reflect.defineMetadata(REQUEST_LAYERS, [layer, ...requestLayersOf(owner)], owner);
  // First, so that the other interceptors of the class or method run inside the layers.
  place(owner, 'interceptor', RequestInterceptor, 'first');
}

/**
 * One request inside its layers. An interceptor sees one Observable, and cannot tell from it whether
 * the handler's promise is pending or it has returned a stream, so the handler's wrapper reports here.
 */
class RequestCall implements Call {
  readonly args: unknown[];
  readonly held: Held[] = [];
  readonly method: DecoratedMethod | undefined;
  readonly request = this;
  /** The handler's answer. It is held back until the layers have ended well: a lock may be lost. */
  values: unknown[] | undefined;
  /** The runs of the handler that are under way. An inner interceptor may time out and retry. */
  private readonly runs = new Set<Promise<unknown>>();
  private streaming = false;
  /** The subscription to the inner interceptors and the handler, and what fails it. */
  private work!: Subscription;
  private fail!: (error: unknown) => void;
  private waiting: AbortController | undefined;

  constructor(
    readonly context: ExecutionContext,
    private readonly next: CallHandler,
    private readonly subscriber: Subscriber<unknown>,
  ) {
    this.args = [requestOf(context), context];
    this.method = DecoratedMethod.of(context.getHandler());
  }

  /** Runs the inner interceptors and the handler, and settles when the handler's work is over. */
  async handle(): Promise<void> {
    const { subscriber } = this;
    const values: unknown[] = (this.values = []);
    if (subscriber.closed) return;
    try {
      await new Promise<void>((complete, error) => {
        const work = (this.work = new Subscription(() => complete()));
        this.fail = error;
        const next = (value: unknown) =>
          this.streaming ? subscriber.next(value) : values.push(value);
        handling(this, () => work.add(this.next.handle().subscribe({ next, error, complete })));
      });
    } catch (error) {
      // An inner timeout is reported at once, while the handler goes on inside the layers.
      if (this.runs.size > 0) subscriber.error(error);
      throw error;
    } finally {
      while (this.runs.size > 0) await Promise.allSettled(this.runs);
    }
  }

  /** False for a retry by an outer interceptor, which is a call of its own. */
  isHandling(context: ExecutionContext): boolean {
    return context === this.context && !this.subscriber.closed;
  }

  /** A wait of the layers around the request also ends when an outer interceptor unsubscribes. */
  hangUp(): AbortSignal | undefined {
    const hangUp = hangUpOf(this.context);
    if (this.values) return hangUp;
    if (!this.waiting) {
      const waiting = (this.waiting = new AbortController());
      if (hangUp?.aborted) waiting.abort(hangUp.reason);
      else if (hangUp) onAbort(hangUp, () => waiting.abort(hangUp.reason));
      this.subscriber.add(() => this.values ?? waiting.abort());
    }
    return this.waiting.signal;
  }

  track(runHandler: () => unknown): unknown {
    // An inner interceptor may have timed out, and the layers ended, during the pipes.
    for (const held of this.held) held.assertHeld();
    const result = runHandler();
    const run: Promise<unknown> = Promise.resolve(result).then(
      (value) => this.runs.delete(run) && isObservable(value) && this.beginStream(),
      () => this.runs.delete(run),
    );
    this.runs.add(run);
    return result;
  }

  /** A client that leaves ends a stream. It cannot end a promise, which the layers outlast. */
  private beginStream(): void {
    this.streaming = true;
    endOnLoss(this, this.work, this.fail);
    this.subscriber.add(this.work);
  }
}

/**
 * Takes the locks of `@Locked` with `byRequest`, or on a class. The decorator applies it; naming it
 * in `@UseInterceptors` as well changes nothing.
 *
 * @example
 * @Post('cart')
 * @UseInterceptors(LockInterceptor) // optional
 * @Locked('cart', { byRequest: (request) => request.user.id })
 * async addToCart() {}
 */
@Injectable()
export class RequestInterceptor implements NestInterceptor {
  private readonly chains = new Map<object, WeakMap<object, Chain<RequestCall> | undefined>>();

  constructor(@Optional() @Inject(APP_SERVICES) private readonly app?: AppServices) {}

  intercept(context: ExecutionContext, next: CallHandler): Observable<unknown> {
    // It can be on both a class and its handler. The outer one runs the layers of both.
    const outer = handlerContext.getStore();
    if (outer instanceof RequestCall && outer.isHandling(context)) return next.handle();
    const chain = this.chainFor(context.getClass(), context.getHandler());
    if (!chain) {
      const method = DecoratedMethod.of(context.getHandler());
      const request = {
        context,
        method,
        held: [],
        hangUp: () => hangUpOf(context),
        track: (run: () => unknown) => run(),
      };
      return handling(request, () => next.handle());
    }
    return new Observable((subscriber) => {
      const call = new RequestCall(context, next, subscriber);
      // What throws here goes to the subscriber, as a rejection does.
      chain(call).then(
        (result) => {
          for (const value of call.values ?? [result]) subscriber.next(value);
          subscriber.complete();
        },
        (error) => subscriber.error(error),
      );
    });
  }

  /** Undefined if the handler has layers only on its calls, which just need to know of the request. */
  private chainFor(type: object, handler: object): Chain<RequestCall> | undefined {
    if (!this.chains.has(type)) this.chains.set(type, new WeakMap());
    const chains = this.chains.get(type)!;
    if (!chains.has(handler)) {
      const layers = [type, handler].flatMap(requestLayersOf).sort((a, b) => a.rank - b.rank);
      const handle = (call: RequestCall) => call.handle();
      chains.set(handler, layers[0] && compose(layers, this.app, handle));
    }
    return chains.get(handler);
  }
}
