// The topologies of a chaos run: their servers, how an app reaches them, and their faults.
import { useFakeClocks } from '../test/support/fake-clock.js';
import { startCluster, startIndependent, startSentinel } from '../test/support/topologies.js';
import { clockFaults } from './faults/clock.js';
import { clusterFaults, spreadFaults } from './faults/cluster.js';
import { databaseFaults } from './faults/database.js';
import { sentinelFaults } from './faults/sentinel.js';
import { evictionFaults, quorumFaults, serverFaults, singleFaults } from './faults/server.js';

/** @import { FaultProxy, Address } from '../test/support/fault-proxy.js' */
/** @import { Group, Member } from '../test/support/topologies/group.js' */
/** @import { ConnectionSettings } from './app/context.js' */
/** @import { Random } from './random.js' */
/** @import { Scenario } from './scenario.js' */

/**
 * @template {Group} [G=Group]
 * @typedef {object} Deployment
 * @property {G} group
 * @property {Record<string, RedisFault<G>>} faults
 * @property {() => Member[] | Promise<Member[]>} primaries
 * @property {number} [majority] on how many servers a lock is stored when it is held
 * @property {boolean} [spreads] whether its keys go from format 1 to format 2
 * @property {(proxies: FaultProxy[]) => ConnectionSettings} settings given a proxy to each server
 */

/**
 * A method's type, which lets a Deployment of any group stand where only a Group is needed.
 * @template {Group} G
 * @typedef {{ run(scenario: Scenario<G>, random: Random): Promise<void> }['run']} RedisFault
 */

/** @param {Address} address */
const addressOf = ({ host, port }) => ({ host, port });

/** @param {Group} group @param {FaultProxy[]} proxies */
const natMapOf = ({ servers }, proxies) =>
  Object.fromEntries(
    servers.map((one, i) => [`${one.host}:${one.announced}`, addressOf(proxies[i])]),
  );

const DATABASE = 2;

/** As hosted services are set up. The other topologies do not evict. */
const EVICTING = ['maxmemory 1gb', 'maxmemory-policy volatile-lru'];

/** @type {Record<string, (replicas?: number) => Promise<Deployment>>} */
export const TOPOLOGIES = {
  async single() {
    const group = await startIndependent({ count: 1, config: EVICTING });
    // A connection that fell back to database 0 would make sales that the audit does not find.
    await group.servers[0].client.select(DATABASE);
    return {
      group,
      faults: { ...serverFaults, ...evictionFaults, ...singleFaults, ...databaseFaults },
      primaries: () => group.servers,
      settings: ([proxy]) => ({ redis: `${proxy.url}/${DATABASE}` }),
    };
  },

  async sentinel(replicas = 3) {
    const group = await startSentinel({
      replicas,
      sentinels: 3,
      downAfterMs: 1000,
      networked: true,
    });
    return {
      group,
      faults: { ...serverFaults, ...sentinelFaults },
      primaries: async () => [await group.primary()],
      settings: (proxies) => ({
        redis: { ...group.options, natMap: natMapOf(group, proxies) },
      }),
    };
  },

  async cluster(replicas = 2) {
    const group = await startCluster({
      replicas,
      nodeTimeoutMs: 1000,
      networked: true,
      config: EVICTING,
    });
    return {
      group,
      faults: { ...serverFaults, ...evictionFaults, ...clusterFaults },
      primaries: () => group.primaries(),
      settings: (proxies) => ({
        seeds: proxies.map(addressOf),
        natMap: natMapOf(group, proxies),
      }),
    };
  },

  async spreading(replicas) {
    const cluster = await TOPOLOGIES.cluster(replicas);
    return { ...cluster, spreads: true, faults: { ...cluster.faults, ...spreadFaults } };
  },

  /** The first server has the limits and sales, and the other five the locks. */
  async redlock() {
    const group = await startIndependent({ count: 6 });
    return {
      group,
      faults: { ...serverFaults, ...quorumFaults },
      majority: 3,
      primaries: () => group.servers,
      settings: ([main, ...rest]) => ({ redis: main.url, quorum: rest.map(({ url }) => url) }),
    };
  },

  /** One server whose wall clock jumps. It needs `micromamba` and `apt-get`. */
  async clocks() {
    const undo = useFakeClocks();
    const single = await TOPOLOGIES.single().finally(undo);
    return { ...single, faults: clockFaults };
  },
};

export const DEFAULT_TOPOLOGIES = Object.keys(TOPOLOGIES).filter((name) => name !== 'clocks');
