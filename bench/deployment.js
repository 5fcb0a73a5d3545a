import { Redis } from 'ioredis';
import { startRedisServer } from '../scripts/redis-server.js';
import { startCluster } from '../test/support/topologies.js';

const starters = {
  single: async () => [await startRedisServer()],
  quorum: () => Promise.all(Array.from({ length: 3 }, () => startRedisServer())),
  cluster: async () => (await startCluster()).servers,
};

/** The Redis servers of one row. */
export async function deploy(topology = 'single') {
  const servers = await starters[topology]();
  const addresses = servers.map(({ host, port }) => ({ host, port }));
  const clients = addresses.map((address) => new Redis(address));

  /** The sum, over all servers, of the numbers that `pattern` captures in a section of INFO. */
  async function total(section, pattern) {
    const info = (await Promise.all(clients.map((client) => client.info(section)))).join('');
    return Array.from(info.matchAll(pattern)).reduce((sum, [, number]) => sum + Number(number), 0);
  }

  return {
    servers: { topology, addresses },
    client: clients[0],
    cpuSeconds: () => total('cpu', /^used_cpu_(?:sys|user):(.*)/gm),
    scriptCalls: () => total('commandstats', /^cmdstat_eval(?:sha)?:calls=(\d+)/gm),
    commands: () => total('commandstats', /^cmdstat_(?:eval|evalsha|info|wait):calls=(\d+)/gm),
    usedMiB: async () => (await total('memory', /^used_memory:(\d+)/gm)) / 2 ** 20,
    flush: () => Promise.all(clients.map((client) => client.flushall())),
    async stop() {
      for (const client of clients) client.disconnect();
      await Promise.all(servers.map((server) => server.stop()));
    },
  };
}
