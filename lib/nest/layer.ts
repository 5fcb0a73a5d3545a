import type { ExecutionContext, Type } from '@nestjs/common';
import { ConfigurationError } from '../common/errors.js';

/** Something that is held for a call, and can be lost before the call ends: a lock or a permit. */
export interface Held {
  readonly signal: AbortSignal;
  assertHeld(): void;
}

/** One call of a decorated method, on its way in through the layers. */
export interface Call {
  /** The method's arguments. For a layer around a request: the request and its context. */
  readonly args: unknown[];
  /** For a layer around a method: the instance, and whether the method has returned an Observable. */
  readonly self?: object;
  readonly streams?: boolean;
  /** Aborts when the caller unsubscribes. Calls that give only a promise have none, nor do requests. */
  readonly unsubscribed?: AbortSignal;
  /** If the method returns an Observable, the loss of any of these ends it with an error. */
  readonly held: Held[];
  /** The request that the call handles, if it is known to handle one. */
  readonly request?: HandledRequest;
  /** For a layer around a request: what the handler has answered, once `next` has settled. */
  readonly values?: readonly unknown[];
}

export interface HandledRequest {
  readonly context: ExecutionContext;
  /** What the layers around the request hold. */
  readonly held: readonly Held[];
  /** Aborts when the client hangs up. It is made on first use, since few requests have to wait. */
  hangUp(): AbortSignal | undefined;
}

/**
 * Runs around a method. `next` runs the inner layers and the method, and never throws by itself.
 * If the method returns an Observable, `next` settles when that ends.
 */
export type Around = (call: Call, next: () => Promise<unknown>) => Promise<unknown>;

/**
 * The order of layers from the outside in, whatever order was written, so that a call waits for its
 * limits before it takes its locks, and a replay takes none. `start` sees whether a call got past them all.
 * `asWritten` stays under any other package's decorator written above it.
 */
export const RANK = {
  rateLimit: 0,
  concurrency: 1,
  once: 2,
  lock: 3,
  start: 4,
  asWritten: 5,
} as const;

/** What a layer adds to a route's OpenAPI description. */
export interface LayerDocumentation {
  readonly errors: readonly {
    status: number;
    code: string;
    meaning: string;
    retryAfter?: boolean;
  }[];
  readonly requestHeader?: { name: string; required: boolean; meaning: string };
  readonly responseHeader?: { name: string; meaning: string };
}

/** What one decorator adds to a method or a request. */
export interface Layer<S = unknown> {
  /** For messages: the decorator's name, and the class or method that it is on. */
  readonly decorator: string;
  readonly where: string;
  readonly rank: number;
  readonly service: Type<S>;
  /** Checks the decorator's options, with the service of one app: at boot, or at the first call. */
  prepare(service: S): Around;
  /** Whether it can keep a call waiting, and so needs to know of a route's request. */
  readonly waits?: boolean;
  /** For a layer around a request: whether it may also be on a method that handles none. */
  readonly optional?: boolean;
  /** Whether the layer has nothing to do on calls. If all are idle, the method stays synchronous. */
  idle?(): boolean;
  documentation?(): LayerDocumentation;
}

/** The services that layers use, of one Nest app. Apps in one process can share a class. */
export interface AppServices {
  get<S>(service: Type<S>): S;
  /** Whether the instance is one of the app's controllers or providers. */
  owns(instance: object): boolean;
}

/** The injection token of `AppServices`, and the property that holds them on an instance. */
export const APP_SERVICES = Symbol('InterlockAppServices');

/** The apps that are running. Weak, because tests often leave theirs open. */
export const runningApps = new Set<WeakRef<AppServices>>();

/** Layers composed around a method or a request, as one function. */
export type Chain<C extends Call> = (call: C) => Promise<unknown>;

export function noModuleError(where: string, decorator: string): ConfigurationError {
  return new ConfigurationError(
    `${where} has ${decorator}, but no InterlockModule is behind this instance. ` +
      'Import InterlockModule.forRoot(), or InterlockTestingModule.forRoot() in a test, ' +
      'and get the instance from Nest instead of calling new.',
  );
}
