import { IncomingMessage } from 'node:http';
import type { ExecutionContext } from '@nestjs/common';
import type { HttpAdapterHost } from '@nestjs/core';
import { requestOf } from './handlers.js';

/** What each transport's request or client tells of its peer. */
interface Peer {
  ip?: string;
  /** Socket.IO, and a `ws` client on which the app has kept the upgrade request. */
  request?: IncomingMessage;
  /** graphql-ws. */
  extra?: { request?: IncomingMessage };
  /** A `ws` client. */
  _socket?: { remoteAddress?: string };
}

/** The prototype of the framework's requests, whose `ip` getter knows which proxies are trusted. */
function requestPrototype(host: HttpAdapterHost): object | undefined {
  const server = host.httpAdapter?.getInstance<Record<symbol | 'request', object>>();
  if (!server) return undefined;
  const fastify = Object.getOwnPropertySymbols(server).find(
    ({ description }) => description === 'fastify.Request',
  );
  return fastify ? (server[fastify] as { prototype: object }).prototype : server.request;
}

/** A WebSocket's upgrade request bypasses the framework, so it is dressed as one of its own. */
function addressOfUpgrade(raw: IncomingMessage, host: HttpAdapterHost): string | undefined {
  const { headers, socket } = raw;
  const prototype = socket && requestPrototype(host);
  if (!prototype) return socket?.remoteAddress;
  const properties = {
    raw: { value: raw },
    headers: { value: headers },
    socket: { value: socket },
  };
  return (Object.create(prototype, properties) as Peer).ip ?? socket.remoteAddress;
}

/** The client's address as the HTTP framework sees it. A microservice's message has none. */
export function clientAddress(
  context: ExecutionContext,
  host: HttpAdapterHost,
): string | undefined {
  if (context.getType() === 'rpc') return undefined;
  const peer = requestOf(context) as Peer | undefined;
  const ip = peer?.ip;
  if (ip) return ip;
  const upgrade = peer instanceof IncomingMessage ? peer : (peer?.extra?.request ?? peer?.request);
  return upgrade ? addressOfUpgrade(upgrade, host) : peer?._socket?.remoteAddress;
}
