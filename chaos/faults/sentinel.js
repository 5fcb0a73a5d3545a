import { inSync } from '../../test/support/topologies.js';
import { now } from '../terms.js';

/** Runs a failover. `act` says when the old primary could last take a write. */
async function failOver({ stage: { group }, records }, kind, act) {
  const old = await group.primary();
  const from = now();
  await inSync(old, 1);
  records.push({ type: 'loss', kind, from, to: await act(group, old) });
  await group.settled();
}

/** Sentinel would take ten seconds to do this. */
async function demote(old, { host, port }) {
  await old.client.replicaof(host, port);
  return now();
}

export const sentinelFaults = {
  'kill the primary': (scenario) =>
    failOver(scenario, 'crash', async (group, old) => {
      await old.kill();
      const diedAt = now();
      const { host, port } = await group.successorOf(old);
      old.flags = ['--replicaof', host, String(port)];
      await old.start();
      return diedAt;
    }),

  'freeze the primary': (scenario) =>
    failOver(scenario, 'split', async (group, old) => {
      old.freeze();
      const successor = await group.successorOf(old);
      old.thaw();
      return demote(old, successor);
    }),

  'planned failover': (scenario) =>
    failOver(scenario, 'split', async (group, old) => demote(old, await group.failOver())),
};
