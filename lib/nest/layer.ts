import type { Type } from '@nestjs/common';

// The one `any` that lets a decorator infer a method's parameters.
// oxlint-disable-next-line typescript/no-explicit-any
export type AnyMethod = (...args: any[]) => any;

/** A method decorator that takes the method's type, so that key functions are checked against it. */
export type TypedMethodDecorator<M> = MethodDecorator &
  ((target: object, key: string | symbol, descriptor: TypedPropertyDescriptor<M>) => void);

/** Where a decorated method is. */
export interface Site {
  readonly prototype: object;
  readonly key: string | symbol;
  /** `Class.method`, for messages. */
  readonly name: string;
}

/** One call of a decorated method, on its way in through the layers. */
export interface Call {
  readonly args: unknown[];
  /** Aborts when the caller unsubscribes. Calls that give only a promise have none. */
  readonly unsubscribed: AbortSignal | undefined;
  /** If the method returns an Observable, it is ended with an error when this signal aborts. */
  endStreamOn(source: { readonly signal: AbortSignal }): void;
  /** Calls `listener` if the method returns an Observable. */
  onStream(listener: () => void): void;
}

/**
 * Runs around a method. `next` runs the inner layers and the method, and never throws by itself.
 * If the method returns an Observable, `next` settles when that ends.
 */
export type Around<S> = (service: S, call: Call, next: () => Promise<unknown>) => Promise<unknown>;

/** From the outside in, whatever the written order: nobody waits for a limit while holding a lock. */
export const RANK = { requestLock: -1, rateLimit: 0, lock: 1, script: 2 } as const;

/** What one decorator adds to a method. */
export interface Layer<S = unknown> {
  /** The decorator's name, for messages. */
  readonly decorator: string;
  readonly rank: number;
  /** The provider that `around` gets, from the app that made the instance. */
  readonly service?: Type<S>;
  /** Checks the decorator's options. Called once: at boot, or at the first call. */
  prepare(site: Site): Around<S>;
  /** Whether the layer has nothing to do on this method. If all are idle, calls go straight through. */
  idle?(site: Site): boolean;
  /** Called at the boot of each app that has the class. */
  register?(service: S, site: Site): void;
}
