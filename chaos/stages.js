// The topologies of a chaos run: their servers, how an app reaches them, and what can befall them.
import { startCluster, startIndependent, startSentinel } from '../test/support/topologies.js';
import { clusterFaults } from './faults/cluster.js';
import { sentinelFaults } from './faults/sentinel.js';
import { quorumFaults, serverFaults, singleFaults } from './faults/server.js';

const addressOf = ({ host, port }) => ({ host, port });

const natMapOf = (proxies) =>
  Object.fromEntries(proxies.map((one) => [`${one.host}:${one.target.port}`, addressOf(one)]));

export const STAGES = {
  async single() {
    const group = await startIndependent({ count: 1 });
    return {
      group,
      faults: { ...serverFaults, ...singleFaults },
      primaries: () => group.servers,
      settings: ([proxy]) => ({ redis: proxy.url }),
    };
  },

  async sentinel() {
    const group = await startSentinel({ sentinels: 3, downAfterMs: 1000 });
    return {
      group,
      faults: { ...serverFaults, ...sentinelFaults },
      primaries: async () => [await group.primary()],
      settings: (proxies) => ({
        redis: { ...group.options, natMap: natMapOf(proxies) },
        replicated: true,
      }),
    };
  },

  async cluster() {
    const group = await startCluster({ replicas: 1, nodeTimeoutMs: 1000 });
    return {
      group,
      faults: { ...serverFaults, ...clusterFaults },
      primaries: () => group.primaries(),
      settings: (proxies) => ({
        seeds: proxies.map(addressOf),
        natMap: natMapOf(proxies),
        replicated: true,
      }),
    };
  },

  /** The first server has the limits and sales, and the other five the locks. */
  async redlock() {
    const group = await startIndependent({ count: 6 });
    return {
      group,
      faults: { ...serverFaults, ...quorumFaults },
      primaries: () => group.servers,
      settings: ([main, ...rest]) => ({ redis: main.url, quorum: rest.map(({ url }) => url) }),
    };
  },
};
