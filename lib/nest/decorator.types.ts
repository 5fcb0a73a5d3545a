import type { ExecutionContext } from '@nestjs/common';
import type { Observable } from 'rxjs';
import type { KeyPart } from '../common/keys.js';

/** Any method. Its `any` is what lets a decorator infer the parameters. */
// oxlint-disable-next-line typescript/no-explicit-any
export type AnyMethod = (...args: any[]) => any;

/** A value, or a promise of one. */
export type Eventually<T> = T | PromiseLike<T>;

type Asynchronous = PromiseLike<unknown> | Observable<unknown>;

/**
 * A decorator for a method of type `M`, which must return a promise or an Observable: the call has
 * to ask Redis first, and a promise of `false` would pass for true.
 */
export type AsyncMethodDecorator<M extends AnyMethod> = ((
  target: object,
  key: string | symbol,
  descriptor: TypedPropertyDescriptor<M> &
    (ReturnType<M> extends Asynchronous ? unknown : 'the method must be async'),
) => void) &
  (0 extends 1 & ReturnType<M> ? MethodDecorator : unknown);

/**
 * Add a `request` to give its type to every `byRequest` function that names none.
 *
 * @example
 * import type { Request } from 'express';
 *
 * declare module 'nestjs-interlock' {
 *   interface InterlockTypes { request: Request & { user: User } }
 * }
 */
export interface InterlockTypes {}

/** The `request` of `InterlockTypes`, and `any` until the app declares one. */
export type DefaultRequest = InterlockTypes extends { request: infer R }
  ? R
  : ReturnType<AnyMethod>;

/** What a function of the request is called with. */
export type RequestArgs<R> = [request: R, context: ExecutionContext];

type MaybePart = KeyPart | undefined | null;

/** What a key function may give. Request types admit missing and repeated values, which are a 400. */
export type KeyResult = MaybePart | readonly (MaybePart | readonly string[])[];
