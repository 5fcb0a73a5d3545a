import calculateSlot from 'cluster-key-slot';
import { inSync } from '../../test/support/topologies.js';
import { sleep } from '../../test/support/waiting.js';
import { now, SHOPS } from '../terms.js';

/** Fails a primary over. `act` says when it could last take a write. Only its slots can lose any. */
async function failOver({ stage: { group }, records }, random, kind, act) {
  const shards = await group.shards();
  const { primary, replicas } = random.pick(shards.filter((shard) => shard.replicas.length > 0));
  const slots = shards.filter((one) => one.primary === primary).map(({ from, to }) => [from, to]);
  const from = now();
  await inSync(primary, 1);
  const to = await act(group, primary, replicas[0]);
  if (kind) records.push({ type: 'loss', kind, slots, from, to });
  await group.settled();
}

async function reshard({ stage: { group } }, slot) {
  const move = await group.beginMove(slot);
  for (let i = 0; i < 10 && (await move.step(2)) > 0; i++) await sleep(10);
  await move.finish();
  await group.settled();
}

export const clusterFaults = {
  'kill a primary': (scenario, random) =>
    failOver(scenario, random, 'crash', async (group, primary, replica) => {
      await primary.kill();
      const diedAt = now();
      await group.becomesPrimary(replica);
      await primary.start();
      return diedAt;
    }),

  'freeze a primary': (scenario, random) =>
    failOver(scenario, random, 'split', async (group, primary, replica) => {
      primary.freeze();
      await group.becomesPrimary(replica);
      primary.thaw();
      await group.becomesPrimary(primary, false);
      return now();
    }),

  // Cluster pauses writes until the replica has them all, so this excuses nothing.
  'planned failover': (scenario, random) =>
    failOver(scenario, random, undefined, async (group, primary, replica) => {
      await group.failOver(primary, replica);
    }),

  'move a slot of sales': (scenario, random) =>
    reshard(scenario, calculateSlot(random.pick(SHOPS))),

  async 'move a slot of locks and limits'(scenario, random) {
    const { client } = random.pick(await scenario.stage.primaries());
    const fences = await client.keys('*}:fence');
    if (fences.length > 0) await reshard(scenario, calculateSlot(random.pick(fences.sort())));
  },
};
