import { startCluster, startIndependent, startReplicated } from '../test/support/topologies.js';
import { startLink } from './link.js';

/** @import { Topology } from './types.js' */

const ROUND_TRIP_MS = 2;

const starters = {
  single: () => startIndependent({ count: 1 }),
  replicated: () => startReplicated(),
  distant: () => startIndependent({ count: 1 }),
  quorum: () => startIndependent({ count: 3 }),
  cluster: () => startCluster(),
};

/** The package takes a missing generation for lost data, and would grant nothing for two seconds. */
const FLUSH = `
  local names, kept = redis.call('KEYS', 'interlock:*generation'), {}
  for i, name in ipairs(names) do kept[i] = redis.call('GET', name) end
  redis.call('FLUSHALL')
  for i, name in ipairs(names) do redis.call('SET', name, kept[i]) end`;

/**
 * The Redis servers of one row.
 * @param {Topology} topology
 */
export async function deploy(topology = 'single') {
  const group = await starters[topology]();
  const servers = topology === 'replicated' ? group.servers.slice(0, 1) : group.servers;
  const link = topology === 'distant' ? await startLink(servers[0], ROUND_TRIP_MS) : undefined;
  const addresses = (link ? [link] : servers).map(({ host, port }) => ({ host, port }));
  const clients = servers.map(({ client }) => client);

  /**
   * The sum, over all primaries, of the numbers that `pattern` captures in a section of INFO.
   * @param {string} section
   * @param {RegExp} pattern
   */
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
    replicaBytes: () => total('replication', /^master_repl_offset:(\d+)/gm),
    usedMiB: async () => (await total('memory', /^used_memory:(\d+)/gm)) / 2 ** 20,
    flush: () => Promise.all(clients.map((client) => client.eval(FLUSH, 0))),
    stop: () => (link?.stop(), group.stop()),
  };
}
