// What rows are made of. A contestant is `{ name, role, start }`, where `start(servers)` runs in a
// process of its own and gives the operation to time, or for an HTTP row the port to load.
import 'reflect-metadata';
import { Module } from '@nestjs/common';
import { Cluster, Redis } from 'ioredis';

/** Peers' processes never load the package. */
export const interlock = () => import('nestjs-interlock');

export function clientOf({ addresses, topology }, options = {}) {
  return topology === 'cluster'
    ? new Cluster(addresses, options)
    : new Redis({ ...addresses[0], ...options });
}

export function moduleOf(metadata) {
  return Reflect.decorate([Module(metadata)], class BenchModule {});
}

/** A class with one method, `run`, under the given decorators. */
export function classWith(decorators, run) {
  class Subject {}
  const descriptor = { value: run, writable: true, configurable: true };
  Object.defineProperty(
    Subject.prototype,
    'run',
    Reflect.decorate(decorators, Subject.prototype, 'run', descriptor),
  );
  return Subject;
}

/** The module on its defaults. */
export async function interlockModule(servers) {
  const { InterlockModule } = await interlock();
  const { topology, addresses } = servers;
  return InterlockModule.forRoot({
    redis: topology === 'cluster' ? clientOf(servers, { lazyConnect: true }) : addresses[0],
    lock: topology === 'quorum' ? { quorum: addresses } : {},
  });
}

export async function startApp(servers, providers = []) {
  const { NestFactory } = await import('@nestjs/core');
  const root = moduleOf({ imports: [await interlockModule(servers)], providers });
  return NestFactory.createApplicationContext(root, { logger: ['error'] });
}

/** Ours, through a service: `make(service, api, servers)` gives the operation. */
export function service(type, make, name = 'nestjs-interlock') {
  const start = async (servers) => {
    const api = await interlock();
    return make((await startApp(servers)).get(api[type]), api, servers);
  };
  return { name, role: 'ours', start };
}

/** Ours, through a provider's method: `decorate(api)` gives its decorators. */
export function decorated(decorate, argumentOf, name = 'nestjs-interlock') {
  const start = async (servers) => {
    const type = classWith(decorate(await interlock()), async () => {});
    const instance = (await startApp(servers, [type])).get(type);
    return (i) => instance.run(argumentOf(i));
  };
  return { name, role: 'ours', start };
}

/** A peer with auto-pipelining off and on. `make(client, clients)` gives the operation. */
export function peer(name, make) {
  return [false, true].map((enableAutoPipelining) => ({
    name: enableAutoPipelining ? `${name}, auto-pipelined` : name,
    role: 'rival',
    async start(servers) {
      const each =
        servers.topology === 'quorum'
          ? servers.addresses.map((a) => ({ addresses: [a] }))
          : [servers];
      const clients = each.map((one) => clientOf(one, { enableAutoPipelining }));
      await Promise.all(clients.map((client) => client.ping()));
      return make(clients[0], clients);
    },
  }));
}

/** Makes a contestant the one to compare with. */
export const asRival = (contestant, name) => ({ ...contestant, name, role: 'rival' });

/** Makes a contestant one that is only shown. */
export const asReference = (contestant, name = contestant.name) => ({
  ...contestant,
  name,
  role: 'reference',
});

/** Gives the i-th of `count` names, in an order that defeats caches. */
export const names = (count) => (i) => `user${(i * 7919) % count}`;
