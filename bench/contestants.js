// Builds the contestants of a row: ours, and the peers.
import 'reflect-metadata';
import { Module } from '@nestjs/common';
import { Cluster, Redis } from 'ioredis';

/** @import { ModuleMetadata, Provider } from '@nestjs/common' */
/** @import { Contestant, Operation, Servers } from './types.js' */

/** @typedef {typeof import('nestjs-interlock')} Api */
/** @typedef {'LockService' | 'OnceService' | 'RateLimitService' | 'ScriptService' | 'TransactionService'} ServiceName */
/**
 * @template {ServiceName} Name
 * @typedef {(service: InstanceType<Api[Name]>, api: Api, servers: Servers) => Operation | Promise<Operation>} MakeOperation
 */
/** @typedef {(target: object, name: string, descriptor: PropertyDescriptor) => unknown} Decorator */
/** @typedef {Redis | Cluster} Client */

/** Peers' processes never load the package. */
export const interlock = () => import('nestjs-interlock');

/**
 * @param {Servers} servers
 * @param {{ lazyConnect?: boolean, enableAutoPipelining?: boolean }} options
 */
export function clientOf({ addresses, topology }, options = {}) {
  return topology === 'cluster'
    ? new Cluster(addresses, options)
    : new Redis({ ...addresses[0], ...options });
}

/** @param {ModuleMetadata} metadata */
export function moduleOf(metadata) {
  class BenchModule {}
  Module(metadata)(BenchModule);
  return BenchModule;
}

/**
 * A class with one method, `run`, under the given decorators.
 * @param {Decorator[]} decorators
 * @param {(argument?: unknown) => Promise<unknown>} run
 */
export function classWith(decorators, run) {
  class Subject {}
  const descriptor = { value: run, writable: true, configurable: true };
  Object.defineProperty(
    Subject.prototype,
    'run',
    Reflect.decorate(
      /** @type {MethodDecorator[]} */ (decorators),
      Subject.prototype,
      'run',
      descriptor,
    ),
  );
  return /** @type {new () => { run: typeof run }} */ (Subject);
}

/**
 * The module on its defaults.
 * @param {Servers} servers
 */
export async function interlockModule(servers) {
  const { InterlockModule } = await interlock();
  const { topology, addresses } = servers;
  return InterlockModule.forRoot({
    redis: topology === 'cluster' ? clientOf(servers, { lazyConnect: true }) : addresses[0],
    lock: topology === 'quorum' ? { quorum: addresses } : {},
  });
}

/** @param {Servers} servers @param {Provider[]} providers */
export async function startApp(servers, providers = []) {
  const { NestFactory } = await import('@nestjs/core');
  const root = moduleOf({ imports: [await interlockModule(servers)], providers });
  return NestFactory.createApplicationContext(root, { logger: ['error'] });
}

/**
 * Ours, through a service.
 * @template {ServiceName} Name
 * @param {Name} type
 * @param {MakeOperation<Name>} make
 * @returns {Contestant}
 */
export function service(type, make, name = 'nestjs-interlock') {
  /** @type {Contestant['start']} */
  const start = async (servers) => {
    const api = await interlock();
    return make((await startApp(servers)).get(api[type]), api, servers);
  };
  return { name, role: 'ours', start };
}

/**
 * Ours, through a provider's method.
 * @param {(api: Api) => Decorator[] | Promise<Decorator[]>} decorate
 * @param {(i: number) => unknown} argumentOf
 * @param {(argument: any) => Promise<unknown>} work the method's body
 * @returns {Contestant}
 */
export function decorated(decorate, argumentOf, work = async () => {}) {
  /** @type {Contestant['start']} */
  const start = async (servers) => {
    const type = classWith(await decorate(await interlock()), work);
    const instance = (await startApp(servers, [type])).get(type);
    return (i) => instance.run(argumentOf(i));
  };
  return { name: 'nestjs-interlock', role: 'ours', start };
}

/**
 * A peer with auto-pipelining off and on.
 * @param {string} name
 * @param {(client: Client, clients: Client[]) => Operation | Promise<Operation>} make
 * @returns {Contestant[]}
 */
export function peer(name, make) {
  return [false, true].map((enableAutoPipelining) => ({
    name: enableAutoPipelining ? `${name}, auto-pipelined` : name,
    role: 'peer',
    async start(servers) {
      const each =
        servers.topology === 'quorum'
          ? servers.addresses.map((address) => ({ ...servers, addresses: [address] }))
          : [servers];
      const clients = each.map((one) => clientOf(one, { enableAutoPipelining }));
      await Promise.all(clients.map((client) => client.ping()));
      return make(clients[0], clients);
    },
  }));
}

/**
 * Makes a contestant of ours the one to compare with.
 * @type {(contestant: Contestant, name: string) => Contestant}
 */
export const asRival = (contestant, name) => ({ ...contestant, name, role: 'baseline' });

/**
 * Makes a contestant one that is only shown.
 * @type {(contestant: Contestant, name?: string) => Contestant}
 */
export const asReference = (contestant, name = contestant.name) => ({
  ...contestant,
  name,
  role: 'reference',
});

/**
 * An operation that takes the next item of a listing, and begins it again at its end.
 * @param {() => AsyncIterator<unknown>} list
 * @returns {Operation}
 */
export function nextOf(list) {
  let items = list();
  return async () => {
    if ((await items.next()).done) items = list();
  };
}

/**
 * Gives the i-th of `count` names, in an order that defeats caches.
 * @type {(count: number) => (i: number) => string}
 */
export const names = (count) => (i) => `user${(i * 7919) % count}`;
