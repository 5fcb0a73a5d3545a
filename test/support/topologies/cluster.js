import { until } from '../waiting.js';
import { Group, inSync } from './group.js';

/** @import { Member } from './group.js' */

const SLOTS = 16_384;

/** @param {Member} server */
const nodeTable = ({ client }) => /** @type {Promise<string>} */ (client.cluster('NODES'));

export class ClusterGroup extends Group {
  /** The seeds for `new Cluster(...)`. */
  get nodes() {
    return this.servers.map(({ host, port }) => ({ host, port }));
  }

  /** The ranges of slots, each with its `primary` and `replicas`, as `witness` sees them. */
  async shards(witness = this.servers[0]) {
    /** @param {[host: string, port: number, ...rest: unknown[]]} node */
    const serverAt = ([, port]) => this.serverAt(port);
    const ranges = await witness.client.cluster('SLOTS');
    return ranges.map(([from, to, primary, ...replicas]) => ({
      from,
      to,
      primary: serverAt(primary),
      replicas: replicas.map(serverAt),
    }));
  }

  /** @param {number} slot @param {Member} [witness] */
  async shardOf(slot, witness) {
    const shard = (await this.shards(witness)).find(({ from, to }) => from <= slot && slot <= to);
    if (!shard) throw new Error(`No node serves slot ${slot}.`);
    return shard;
  }

  async primaries() {
    return [...new Set((await this.shards()).map(({ primary }) => primary))];
  }

  /**
   * Opens the migration of a slot to `target`, by default the next primary. `step(n)` then moves up
   * to n keys and says how many it moved, and `finish()` moves the rest and hands the slot over.
   * @param {number} slot
   * @param {Member} [target]
   */
  async beginMove(slot, target) {
    const primaries = await this.primaries();
    const source = (await this.shardOf(slot)).primary;
    target ??= primaries[(primaries.indexOf(source) + 1) % primaries.length];
    await target.client.cluster('SETSLOT', slot, 'IMPORTING', source.id);
    await source.client.cluster('SETSLOT', slot, 'MIGRATING', target.id);
    const step = async (count = 100) => {
      const reply = await source.client.callBuffer('CLUSTER', 'GETKEYSINSLOT', slot, count);
      const keys = /** @type {Buffer[]} */ (reply);
      if (keys.length === 0) return 0;
      // A MIGRATE that timed out may have left copies, and the source's keys are the true ones.
      const args = [target.host, target.port, '', 0, 5000, 'REPLACE', 'KEYS', ...keys];
      const migrate = () =>
        source.client.call('MIGRATE', args).catch((/** @type {Error} */ error) => {
          if (!/CLUSTERDOWN|IOERR/.test(error.message)) throw error;
        });
      await until(migrate, 30_000);
      return keys.length;
    };
    const finish = async () => {
      while ((await step()) > 0);
      for (const server of new Set([target, source, ...primaries])) {
        await server.client.cluster('SETSLOT', slot, 'NODE', target.id);
      }
    };
    return { source, target, step, finish };
  }

  /** @param {number} slot @param {Member} [target] */
  async moveSlot(slot, target) {
    await (await this.beginMove(slot, target)).finish();
  }

  /**
   * Waits until `server` is a primary, or with `false` until it is not.
   * @param {Member} server
   */
  async becomesPrimary({ client }, primary = true) {
    await until(async () => ((await client.role())[0] === 'master') === primary, 30_000);
  }

  /**
   * Has a primary and its replica swap roles, with no loss.
   * @param {Member} primary
   * @param {Member} replica
   */
  async failOver(primary, replica) {
    await replica.client.cluster('FAILOVER');
    await this.becomesPrimary(replica);
    await this.becomesPrimary(primary, false);
    // Redis 6.2 would stay paused for ten seconds, and acknowledge nothing as a replica.
    await primary.client.client('UNPAUSE');
  }

  /** Waits until all nodes are up and agree, and every replica has caught up. */
  async settled() {
    /** @param {Member} server */
    const viewOf = async (server) => {
      if (!(await server.client.cluster('INFO')).includes('cluster_state:ok')) return undefined;
      const nodes = (await nodeTable(server)).trim().split('\n');
      if (nodes.length < this.servers.length || /fail|handshake/.test(nodes.join())) return;
      const roles = nodes.map((line) => line.split(' ')).map((f) => [f[0], f[3], f.slice(8)]);
      return roles.map(String).sort().join();
    };
    await until(async () => {
      const views = new Set(await Promise.all(this.servers.map(viewOf)));
      return views.size === 1 && !views.has(undefined);
    }, 30_000);
    const nodes = await nodeTable(this.servers[0]);
    /** @param {Member} primary */
    const replicasOf = ({ id }) => nodes.split(`slave ${id}`).length - 1;
    await Promise.all((await this.primaries()).map((one) => inSync(one, replicasOf(one))));
  }
}

/**
 * A Cluster whose first `primaries` servers share the slots evenly, each with `replicas` replicas.
 * A node that is silent for `nodeTimeoutMs` counts as failed.
 */
export function startCluster({
  primaries = 3,
  replicas = 0,
  nodeTimeoutMs = 15_000,
  networked = false,
  config = /** @type {string[]} */ ([]),
} = {}) {
  const group = new ClusterGroup(networked);
  return group.form(async () => {
    const servers = await group.add(primaries * (1 + replicas), [
      'cluster-enabled yes',
      `cluster-node-timeout ${nodeTimeoutMs}`,
      'cluster-replica-validity-factor 0',
      'cluster-allow-replica-migration no',
      ...config,
    ]);
    /** @param {number} i */
    const edge = (i) => Math.round((i * SLOTS) / primaries);
    for (const [i, server] of servers.entries()) {
      server.id = await server.client.cluster('MYID');
      await server.client.cluster('SET-CONFIG-EPOCH', i + 1);
      if (i >= primaries) continue;
      const slots = Array.from({ length: edge(i + 1) - edge(i) }, (_, n) => edge(i) + n);
      await server.client.cluster('ADDSLOTS', slots);
    }
    for (const [i, { client }] of servers.entries()) {
      for (const { host, announced, announcedBus } of servers.slice(0, i)) {
        await client.call('CLUSTER', 'MEET', host, announced, announcedBus);
      }
    }
    for (const [i, { client }] of servers.slice(primaries).entries()) {
      await until(() => client.cluster('REPLICATE', servers[i % primaries].id).catch(() => false));
    }
    await until(async () => {
      const nodes = await nodeTable(servers[0]);
      return nodes.split('slave ').length - 1 === primaries * replicas;
    }, 30_000);
    await group.settled();
  });
}
