import {
  checkBoolean,
  checkFunction,
  checkKnown,
  checkText,
  invalidOption,
} from '../../common/checks.js';
import { ConfigurationError } from '../../common/errors.js';
import { encodeKey } from '../../common/keys.js';
import type {
  AnyMethod,
  DefaultRequest,
  Eventually,
  KeyResult,
  RequestArgs,
} from '../../nest/decorator.types.js';
import type { Transport } from '../../nest/internals.js';
import { resolveRunOptions, RUN_OPTIONS } from '../once.options.js';
import type { ResolvedRunOptions, RunOptions } from '../once.options.js';

interface CommonOptions extends RunOptions {
  /** Whose records these are. Default: the class and method, so a rename starts afresh. */
  name?: string;
}

/** The options of `@Idempotent` on a route or resolver whose key is a header of a request of type `R`. */
export interface RequestIdempotentOptions<R = DefaultRequest> extends CommonOptions {
  /** Whose keys these are, after the guards have run; `false` if all callers share them. */
  scope: false | ((...args: RequestArgs<R>) => Eventually<KeyResult>);
  /** The header that has the key. Default `'Idempotency-Key'`. */
  header?: string;
  /** Whether a request without the header is a 400. If not, it just runs. Default `true`. */
  required?: boolean;
  /** What was asked for. Default: a route's method, path, query and body, or a resolver's arguments. */
  fingerprint?: false | ((...args: RequestArgs<R>) => unknown);
}

/** The options of `@Idempotent` on a method that takes `A`. */
export interface IdempotentOptions<A extends unknown[] = unknown[]> extends CommonOptions {
  /** Gives the key from the method's arguments. */
  by: (...args: A) => Eventually<KeyResult>;
  /** Whose keys these are. On a handler it gets the request instead. Default: all callers share them. */
  scope?: false | ((...args: A) => Eventually<KeyResult>);
  /** What was asked for. Default: on a route its method, path, query and body, and elsewhere nothing. */
  fingerprint?: false | ((...args: A) => unknown);
}

export interface AnyIdempotentOptions extends RunOptions {
  name?: string;
  scope?: false | AnyMethod;
  by?: AnyMethod;
  header?: string;
  required?: boolean;
  fingerprint?: false | AnyMethod;
}

/** One `@Idempotent`, checked. */
export interface IdempotentSettings extends Omit<AnyIdempotentOptions, keyof RunOptions> {
  header: string;
  required: boolean;
  run: ResolvedRunOptions;
  /** Whether its callers are clients, who must not get each other's results. */
  servesClients: boolean;
}

const KNOWN = [...RUN_OPTIONS, 'name', 'scope', 'by', 'header', 'required'];

export const DEFAULT_HEADER = 'Idempotency-Key';

export function checkIdempotent(
  given: AnyIdempotentOptions,
  transports: readonly Transport[],
  defaults: ResolvedRunOptions,
  where: string,
): IdempotentSettings {
  checkKnown(given, KNOWN, where);
  const { name, scope, by, fingerprint, header = DEFAULT_HEADER, required = true } = given;
  const refuse = (problem: string) => new ConfigurationError(`${where}: @Idempotent ${problem}.`);
  const servesClients = transports.some((transport) => transport !== 'rpc');
  if (name !== undefined) encodeKey(checkText(name, where, 'name'), where);
  if (servesClients && scope === undefined) {
    throw refuse(
      `needs "scope", so that no client can get another's result: a function of the request that ` +
        'gives the user or tenant, or false if all may share their keys',
    );
  }
  for (const [option, value] of Object.entries({ scope, fingerprint })) {
    if (value !== undefined && value !== false && typeof value !== 'function')
      throw invalidOption(where, option, 'a function or false', value);
  }
  if ('by' in given) {
    checkFunction(by, where, 'by');
    const option = ['header', 'required'].find((each) => each in given);
    if (option) throw new ConfigurationError(`${where}: "by" does not go with "${option}".`);
  } else if (!servesClients || transports.some((each) => each === 'ws' || each === 'rpc')) {
    throw refuse('needs "by" here, since only routes and resolvers have a header to read');
  }
  if (!/^[\w!#$%&'*+.^`|~-]+$/.test(checkText(header, where, 'header')))
    throw invalidOption(where, 'header', 'the name of a header', header);
  checkBoolean(required, where, 'required');
  const run = resolveRunOptions(given, defaults, where, KNOWN);
  return { name, scope, by, fingerprint, header, required, run, servesClients };
}
