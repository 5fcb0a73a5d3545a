import { fork } from 'node:child_process';
import { deploy } from './deployment.js';
import { measureRoute } from './http-load.js';

const median = (numbers) => numbers.toSorted((a, b) => a - b)[numbers.length >> 1];
const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);

function reply(child) {
  return new Promise((resolve, reject) => {
    const died = () => reject(new Error('A contestant ended early.'));
    child.once('exit', died).once('message', (message) => {
      child.off('exit', died);
      resolve(message);
    });
  });
}

async function enter(row, index, deployment) {
  const { processes = 1, callers = 128 } = { ...row, ...row.contestants[index] };
  const setting = JSON.stringify({ id: row.id, index, servers: deployment.servers });
  const children = Array.from({ length: processes }, () =>
    fork(new URL('worker.js', import.meta.url), [setting]),
  );
  const [{ port }] = await Promise.all(children.map(reply));
  const ask = (round) => Promise.all(children.map((child) => (child.send(round), reply(child))));

  async function round(ms) {
    if (!row.keepsData) await deployment.flush();
    await row.beforeRound?.(deployment.client);
    const [cpu, calls] = [await deployment.cpuSeconds(), await deployment.scriptCalls()];
    const parts = port
      ? [{ ...(await measureRoute(port, { callers, ms })), ...(await ask({ callers: 0 }))[0] }]
      : await ask({ callers: callers / processes, ms });
    const most = (field) => Math.max(...parts.map((part) => part[field]));
    const count = sum(parts.map((part) => part.count));
    return {
      perSecond: count / most('seconds'),
      p99Ms: most('p99Ms'),
      longestMs: most('longestMs'),
      peakMiB: most('peakMiB'),
      redisMicros: (((await deployment.cpuSeconds()) - cpu) * 1e6) / count,
      scriptCalls: ((await deployment.scriptCalls()) - calls) / count,
    };
  }

  return { round, leave: () => children.forEach((child) => child.kill()) };
}

/** Runs a row's contestants in alternation, after a round to warm up, and gives their medians. */
export async function race(row, { rounds, ms }) {
  const deployment = await deploy(row.topology);
  const entrants = [];
  try {
    await row.beforeAll?.(deployment.client);
    for (const index of row.contestants.keys()) entrants.push(await enter(row, index, deployment));
    const results = entrants.map(() => []);
    for (let round = 0; round <= rounds; round++) {
      for (const [index, entrant] of entrants.entries()) {
        const result = await entrant.round(ms * (row.lengthen ?? 1));
        if (round > 0) results[index].push(result);
      }
    }
    return row.contestants.map(({ name, role }, index) => {
      const fields = Object.keys(results[index][0]);
      const medians = fields.map((field) => [field, median(results[index].map((r) => r[field]))]);
      const peakMiB = results[index].at(-1).peakMiB;
      return { name, role, ...Object.fromEntries(medians), peakMiB };
    });
  } finally {
    for (const entrant of entrants) entrant.leave();
    await deployment.stop();
  }
}
