import calculateSlot from 'cluster-key-slot';
import { inSync, promotedOf } from '../../test/support/topologies.js';
import { sleep } from '../../test/support/waiting.js';
import { now, PAUSE, SHOPS } from '../parameters.js';

/** @import { ClusterGroup } from '../../test/support/topologies/cluster.js' */
/** @import { Member } from '../../test/support/topologies/group.js' */
/** @import { Random } from '../random.js' */
/** @import { Faults, Scenario } from '../scenario.js' */

/** @typedef {{ primary: Member, replicas: Member[] }} Shard */

/** The slots that one slot of format 1 stands for. */
const BLOCK = 1024;

/** @param {ClusterGroup} group @param {Random} random */
const anyShard = async (group, random) =>
  random.pick((await group.shards()).filter(({ replicas }) => replicas.length > 0));

/**
 * Fails a primary over. `act` says when it could last take a write. Only its slots can lose counts.
 * @param {Scenario<ClusterGroup>} scenario
 * @param {Random} random
 * @param {(group: ClusterGroup, shard: Shard) => Promise<number>} act
 */
async function failOver({ deployment: { group, spreads }, records }, random, act) {
  const shard = await anyShard(group, random);
  const ranges = (await group.shards()).filter(({ primary }) => primary === shard.primary);
  // Calls are recorded under their slots of format 1, and a key's slot of format 2 is in the same block.
  const block = spreads ? BLOCK - 1 : 0;
  const slots = ranges.map(({ from, to }) => [from & ~block, to | block]);
  const from = now();
  await inSync(shard.primary, shard.replicas.length);
  records.push({ type: 'loss', kind: 'failover', slots, from, to: await act(group, shard) });
  await group.settled();
}

/** Other keys in a slot that moves. Each step takes a hundredth of them. */
const CROWD = 20_000;

/**
 * Moves the slot of a hash tag, slowly enough to outlast leases, timeouts and the locks' pause.
 * @param {Scenario<ClusterGroup>} scenario
 * @param {string} tag
 */
async function reshard({ deployment: { group }, records }, tag) {
  const slot = calculateSlot(tag);
  const { primary } = await group.shardOf(slot);
  const filling = primary.client.pipeline();
  for (let i = 0; i < CROWD; i++) filling.set(`crowd:{${tag}}:${i}`, '', 'PX', 10_000);
  await filling.exec();
  const move = await group.beginMove(slot);
  const from = now();
  while (now() < from + 2 * PAUSE) await Promise.all([move.step(CROWD / 100), sleep(40)]);
  records.push({ type: 'move', slot, from, to: now() });
  await move.finish();
  await group.settled();
}

/** @type {Faults<Scenario<ClusterGroup>>} */
export const clusterFaults = {
  'kill a primary': (scenario, random) =>
    failOver(scenario, random, async (_, { primary, replicas }) => {
      await primary.kill();
      const diedAt = now();
      await promotedOf(replicas);
      await primary.start();
      return diedAt;
    }),

  'freeze a primary': (scenario, random) =>
    failOver(scenario, random, async (group, { primary, replicas }) => {
      primary.freeze();
      await promotedOf(replicas);
      primary.thaw();
      await group.becomesPrimary(primary, false);
      return now();
    }),

  'cut a primary off': (scenario, random) =>
    failOver(scenario, random, async (group, { primary, replicas }) => {
      group.network.cut(primary, random.below(2) ? 'silently' : 'with resets');
      await promotedOf(replicas);
      group.network.heal();
      await group.becomesPrimary(primary, false);
      return now();
    }),

  /** Cluster pauses writes in a planned failover until the replica has them, so none can be lost. */
  async 'rolling restart'({ deployment: { group } }, random) {
    const { primary, replicas } = await anyShard(group, random);
    for (const server of [...replicas, primary]) {
      if (server === primary) await group.failOver(primary, replicas[0]);
      await server.restart();
      await group.settled();
    }
  },

  'move a slot of sales': (scenario, random) => reshard(scenario, random.pick(SHOPS)),

  async 'move a slot of locks and limits'(scenario, random) {
    const { client } = random.pick(await scenario.deployment.primaries());
    const fences = await client.keys('*}:fence');
    const tags = fences.map((key) => key.split(/[{}]/)[1]).sort();
    if (tags.length > 0) await reshard(scenario, random.pick(tags));
  },
};

/** How long a slot may be left to a process that does not exist. */
const MAX_CLAIM_MS = 20_000;

/** @type {Faults<Scenario<ClusterGroup>>} */
export const spreadFaults = {
  /** The apps empty one slot after another while the next faults run. */
  async 'spread the keys'({ deployment }, random) {
    for (const { client } of await deployment.primaries()) {
      for (const key of await client.keys('*}:generation')) {
        if (calculateSlot(key) % BLOCK !== BLOCK / 2) continue;
        const stage = key.replace(/generation$/, 'spread');
        await client.set(`${stage}:mover`, 'nobody', 'PX', 1 + random.below(MAX_CLAIM_MS));
        await client.set(stage, 'moving', 'NX');
      }
    }
  },
};
