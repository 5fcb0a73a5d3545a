import { Socket } from 'node:net';
import { Redis } from 'ioredis';
import type { ChainableCommander, Cluster, Command, SentinelAddress, RedisOptions } from 'ioredis';
import { ConfigurationError } from '../common/errors.js';
import type { RedisCredentials } from './connection/credentials.js';

// All that the package assumes of ioredis beyond its documented API. `checkIoredis` tests it at boot.

interface Private {
  /** Makes each socket. ioredis has by then copied the credentials into `condition`. */
  connector: { connect(...args: unknown[]): Promise<Socket>; firstError?: Error };
  condition: { auth?: string | [string, string] };
  manuallyClosing: boolean;
  _readyCheck(done: (error: null, info: object) => void): void;
  natMapper(node: { host: string; port: number }): RedisOptions;
  flushQueue(error: Error, which?: { offlineQueue?: boolean; commandQueue?: boolean }): void;
}

interface SentinelConnector {
  sentinelIterator: { sentinels: Partial<SentinelAddress>[] };
  connectToSentinel(endpoint: Partial<SentinelAddress>): Redis;
  sentinelNatResolve(address: SentinelAddress): SentinelAddress;
}

const privately = (client: Redis | Cluster) => client as unknown as Private;

/** Whether a command has been written and not yet answered. */
export const awaitsReply = (client: Redis | Cluster): boolean =>
  'commandQueue' in client && client.commandQueue.length > 0;

/** There is none until the client first connects. */
export const socketOf = (client: Redis): Redis['stream'] | undefined => client.stream;

/** The `host:port` of a slot's primary, as the client last learnt it. */
export const ownerOf = (cluster: Cluster, slot: number): string | undefined =>
  cluster.slots[slot]?.[0];

const sentinelConnectorOf = (client: Redis) =>
  privately(client).connector as unknown as SentinelConnector;

/** The Sentinels that a client was given, and those that they have named. */
export const sentinelsOf = (client: Redis): readonly Partial<SentinelAddress>[] =>
  sentinelConnectorOf(client).sentinelIterator.sentinels;

/** Where a client connects for an address that a Sentinel names. */
export const throughNat = (client: Redis, address: SentinelAddress): SentinelAddress =>
  sentinelConnectorOf(client).sentinelNatResolve(address);

/** A connection to a Sentinel, with the credentials and TLS of `client`. It does not reconnect. */
export const connectToSentinel = (client: Redis, endpoint: Partial<SentinelAddress>): Redis =>
  sentinelConnectorOf(client).connectToSentinel(endpoint);

/** How the client reaches a node that the Cluster announces at this address. */
export const behindNat = (cluster: Cluster, host: string, port: number): RedisOptions =>
  privately(cluster).natMapper({ host, port });

/** The user and password with which the client's socket logged in. */
export function loginOf(client: Redis): [string, string] | undefined {
  const { auth } = privately(client).condition;
  if (!auth) return undefined;
  return typeof auth === 'string' ? ['default', auth] : auth;
}

/** The commands that have been written and not answered, oldest first. */
export const unanswered = (client: Redis): Command[] =>
  client.commandQueue.toArray().map(({ command }) => command as Command);

export const failUnanswered = (client: Redis, error: Error): void =>
  privately(client).flushQueue(error, { offlineQueue: false });

/** Fails the commands that wait for a connection. */
export const failUnsent = (client: Redis | Cluster, error: Error): void =>
  privately(client).flushQueue(error, { commandQueue: false });

function aroundConnect(client: Redis, around: (connect: () => Promise<Socket>) => Promise<Socket>) {
  const { connector } = privately(client);
  const connect = connector.connect.bind(connector);
  connector.connect = (...args) => around(() => connect(...args));
}

/**
 * Reports the error with which a server turns a new socket away. ioredis would lose it: it greets
 * with several writes, and the second meets a reset before the answer to the first has been read.
 */
export function onGreeting(client: Redis, refused: (error: Error) => void): void {
  const read = (chunk: Buffer) => {
    const [, words] = /^-(ERR max number[^\r]*)/.exec(chunk.toString('latin1', 0, 200)) ?? [];
    if (words) refused(new Error(words));
  };
  aroundConnect(client, async (connect) => {
    const socket = await connect();
    return socket.once('encrypted' in socket ? 'secureConnect' : 'connect', () => {
      socket.prependOnceListener('data', read).cork();
      process.nextTick(() => socket.uncork());
    });
  });
}

/**
 * Leaves out ioredis's ready check, which needs INFO. With `enableReadyCheck: false`, ioredis 5 would
 * call a socket ready that closed during its greeting, and never reconnect.
 */
export function withoutReadyCheck(client: Redis): Redis {
  client.options.enableReadyCheck = true;
  // oxlint-disable-next-line no-underscore-dangle
  privately(client)._readyCheck = (done) => client.status === 'connect' && done(null, {});
  return client;
}

/** Has a client, and its duplicates, log in with fresh credentials at each connect. */
export function askAtConnect(client: Redis | Cluster, ask: () => Promise<RedisCredentials>): void {
  const duplicate = client.duplicate.bind(client) as (...args: unknown[]) => Redis | Cluster;
  const withCredentials = (...args: unknown[]) => {
    const copy = duplicate(...args);
    askAtConnect(copy, ask);
    return copy;
  };
  Object.assign(client, { duplicate: withCredentials });
  // A Cluster reads its slots through a duplicate of one of its nodes' clients.
  if ('slots' in client) return void client.on('+node', (node: Redis) => askAtConnect(node, ask));
  const own = privately(client);
  aroundConnect(client, async (connect) => {
    try {
      const { username, password } = await ask();
      own.condition.auth = username ? [username, password] : password;
      if (!own.manuallyClosing) return connect();
    } catch (error) {
      own.connector.firstError = error as Error;
    }
    // ioredis retries after a socket that has failed, but not after a rejection.
    return new Socket().destroy();
  });
}

/** Calls `before` with each command that a client is given, and again when it leaves a queue. */
export function aroundSend(client: Redis | Cluster, before: (command: Command) => void): void {
  const send = client.sendCommand.bind(client) as (command: Command, ...rest: unknown[]) => unknown;
  client.sendCommand = (command: Command, ...rest: unknown[]) => {
    before(command);
    return send(command, ...rest);
  };
}

// Each of ioredis's command methods builds a Command and hands it to `this.sendCommand`.

/** Has every command method of ioredis, and gives each command to `queue` in place of Redis. */
export function recorder(keyPrefix: string, queue: (command: Command) => void): ChainableCommander {
  const tx: unknown = Object.assign(Object.create(Redis.prototype) as object, {
    options: { keyPrefix },
    scriptsSet: {},
    addedBuiltinSet: new Set(),
    sendCommand: (command: Command) => (queue(command), tx),
  });
  return tx as ChainableCommander;
}

/** A `this` for those methods, with which they give their command back unsent. */
const builder = { options: {}, sendCommand: (command: Command) => command };

const build = (client: Redis | Cluster, name: string, binary: boolean) =>
  client[binary ? 'callBuffer' : 'call'].call(builder, name) as unknown as Command;

/** Sends a command that is already in Redis's protocol. If `binary`, its reply has Buffers. */
export function sendEncoded(client: Redis, name: string, bytes: Buffer, binary = false) {
  const command = build(client, name, binary);
  // V8 makes a function that is written straight into a property in its old heap, with what it holds.
  const toWritable = () => bytes;
  command.toWritable = toWritable;
  return client.sendCommand(command) as Promise<unknown>;
}

/** `client`, with each command going through the given `sendCommand`. */
export const intercepted = (client: Redis, own: Pick<Redis, 'sendCommand' | 'disconnect'>): Redis =>
  Object.assign(Object.create(client) as Redis, own);

/** Gives a command that is already built to a client, or to its `multi()`. */
export const forward = (to: Redis | ChainableCommander, command: Command, pipe?: Pipe): unknown =>
  (to as Redis).sendCommand(command, pipe);

/** Where a pipeline gathers its commands, to write them all with the last one. */
export type Pipe = Parameters<Redis['sendCommand']>[1];

/** Fails the boot on an ioredis that differs from what this file assumes. */
export function checkIoredis(client: Redis | Cluster): void {
  let key: unknown;
  let encodes = false;
  try {
    encodes = 'toWritable' in build(client, 'ping', false);
    recorder('a:', (command) => ([key] = command.getKeys())).get('b');
  } catch {
    // Reported below.
  }
  const state = 'slots' in client ? client.slots : client.commandQueue;
  const {
    connector,
    flushQueue,
    natMapper,
    _readyCheck: check,
  } = privately(client) as Partial<Private>;
  const asks = (one: Redis) =>
    ['connectToSentinel', 'sentinelNatResolve'].every((name) => name in sentinelConnectorOf(one)) &&
    sentinelsOf(one);
  const connects =
    'slots' in client
      ? natMapper
      : typeof connector?.connect === 'function' &&
        check &&
        (!client.options.sentinels || asks(client));
  const sends = key === 'a:b' && encodes && typeof state?.length === 'number';
  if (sends && connects && flushQueue) return;
  throw new ConfigurationError('This ioredis is not built as ioredis 5 and 6 are. Install either.');
}
