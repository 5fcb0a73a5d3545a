// Faults that befall Redis servers. Each leaves the deployment whole again before it returns.
import { sleep } from '../../test/support/waiting.js';
import { LEASE, now, TIMEOUT } from '../terms.js';

async function freeze(servers, ms) {
  for (const server of servers) server.freeze();
  await sleep(ms);
  for (const server of servers) server.thaw();
}

export const serverFaults = {
  async 'flush scripts'({ stage }) {
    for (const { client } of await stage.primaries()) await client.script('FLUSH');
  },

  async 'fill memory'({ stage }, random) {
    const { client } = random.pick(await stage.primaries());
    const used = /^used_memory:(\d+)/m.exec(await client.info('memory'))[1];
    await client.config('SET', 'maxmemory', Math.floor(used / 4));
    await sleep(200 + random.below(LEASE));
    await client.config('SET', 'maxmemory', 0);
  },
};

export const singleFaults = {
  'freeze Redis': ({ stage }, random) => freeze(stage.group.servers, random.below(TIMEOUT * 2)),

  async 'restart Redis empty'(scenario, random) {
    const [server] = scenario.stage.group.servers;
    await scenario.audit();
    const from = now();
    await server.kill();
    scenario.records.push({ type: 'loss', kind: 'wipe', from, to: now() });
    await sleep(random.below(TIMEOUT * 1.5));
    await server.start();
  },
};

const membersOf = ({ stage }, random, count) =>
  random.shuffle(stage.group.servers.slice(1)).slice(0, count);

/** None of these excuses anything. */
export const quorumFaults = {
  'freeze a minority': (scenario, random) => freeze(membersOf(scenario, random, 2), LEASE * 1.5),

  'freeze a majority': (scenario, random) => freeze(membersOf(scenario, random, 3), LEASE * 1.5),

  async 'restart a minority empty'(scenario, random) {
    const members = membersOf(scenario, random, 1 + random.below(2));
    await Promise.all(members.map((server) => server.kill()));
    // Redlock's own rule: a server that forgets stays away until its locks have run out.
    await sleep(LEASE);
    await Promise.all(members.map((server) => server.start()));
  },
};
