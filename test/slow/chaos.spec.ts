import { rmSync } from 'node:fs';
import { check } from '../../chaos/checker/index.js';
import { playScenario } from '../../chaos/scenario.js';

// CI runs the single server.
test.each(['sentinel', 'cluster', 'spreading', 'redlock', 'clocks'])(
  'no fault breaks a rule on %s',
  async (topology) => {
    const { history, folder } = await playScenario({ topology, seed: 1, seconds: 5 });
    rmSync(folder, { recursive: true });
    const { faults, violations } = check(history);
    expect(Object.keys(faults).length).toBeGreaterThan(topology === 'clocks' ? 5 : 10);
    expect(violations).toEqual([]);
  },
);
