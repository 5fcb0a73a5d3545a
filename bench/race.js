import { fork } from 'node:child_process';
import { join } from 'node:path';
import { condaBin } from '../scripts/conda.js';
import { deploy } from './deployment.js';
import { measureRoute } from './http-load.js';

/** @import { ChildProcess } from 'node:child_process' */
/** @import { Figures, Measurement, Outcome, Round, Row } from './types.js' */

const CALLERS = 128;
/** V8 optimizes by the count of calls, and a batch's code runs once for many operations. */
const WARM_UP = { calls: 200_000, ms: 1500 };
/** If a cold server meets full load, V8 takes all that a request allocates for long-lived. */
const RAMP = { callers: 8, calls: 2000, ms: 1000 };

/** @param {number[]} numbers */
const median = (numbers) => numbers.toSorted((a, b) => a - b)[numbers.length >> 1];
/** @param {number[]} numbers */
const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);

/**
 * The next message of a worker: its `port` at first, and then a measurement for each round.
 * @param {ChildProcess} child
 * @returns {Promise<Measurement & { port?: number }>}
 */
function reply(child) {
  return new Promise((resolve, reject) => {
    const died = () => reject(new Error('A contestant ended early.'));
    child.once('exit', died).once('message', (message) => {
      child.off('exit', died);
      resolve(/** @type {Measurement} */ (message));
    });
  });
}

/** @param {Row} row @param {number} index @param {Awaited<ReturnType<typeof deploy>>} deployment */
async function startContestant(row, index, deployment) {
  const { processes = 1, callers: ownCallers } = {
    processes: row.processes,
    ...row.contestants[index],
  };
  const setting = JSON.stringify({ id: row.id, index, servers: deployment.servers });
  const execPath = row.node ? join(condaBin(`nodejs=${row.node}`), 'node') : process.execPath;
  const children = Array.from({ length: processes }, () =>
    fork(new URL('worker.js', import.meta.url), [setting], { execPath }),
  );
  const [{ port }] = await Promise.all(children.map(reply));
  if (port) await measureRoute(port, RAMP);
  /** @param {Round} round */
  const ask = (round) => Promise.all(children.map((child) => (child.send(round), reply(child))));
  const counters = () =>
    Promise.all([deployment.cpuSeconds(), deployment.scriptCalls(), deployment.replicaBytes()]);

  /**
   * @param {Round} round
   * @returns {Promise<Figures>}
   */
  async function round({ callers: rowCallers, ...length }) {
    const callers = ownCallers ?? rowCallers;
    if (!row.keepsData) await deployment.flush();
    await row.beforeRound?.(deployment.client);
    const before = await counters();
    const parts = port
      ? [
          {
            ...(await measureRoute(port, { callers, ...length })),
            ...(await ask({ callers, ...length }))[0],
          },
        ]
      : await ask({ callers: Math.ceil(callers / processes), ...length });
    /** @param {keyof Measurement} field */
    const most = (field) => Math.max(...parts.map((part) => part[field]));
    const count = sum(parts.map((part) => part.count));
    const [redisSeconds, scriptCalls, replicaBytes] = (await counters()).map(
      (after, i) => (after - before[i]) / count,
    );
    return {
      perSecond: count / most('seconds'),
      p99Ms: most('p99Ms'),
      longestMs: most('longestMs'),
      peakMiB: most('peakMiB'),
      nodeMicros: (sum(parts.map((part) => part.cpuSeconds)) * 1e6) / count,
      redisMicros: redisSeconds * 1e6,
      scriptCalls,
      replicaBytes,
    };
  }

  return { round, stop: () => children.forEach((child) => child.kill()) };
}

/** @param {Figures[]} rounds */
function medians(rounds) {
  const fields = /** @type {(keyof Figures)[]} */ (Object.keys(rounds[0]));
  const figures = { ...rounds[0] };
  for (const field of fields) figures[field] = median(rounds.map((round) => round[field]));
  return { ...figures, peakMiB: Math.max(...rounds.map((round) => round.peakMiB)) };
}

/**
 * Runs a row's contestants in alternation, with each count of callers, and gives their medians.
 * @param {Row} row
 * @param {{ rounds: number, ms: number, curve?: number[] }} options
 * @returns {Promise<Outcome[]>}
 */
export async function race(row, { rounds, ms, curve = row.curve ?? [row.callers ?? CALLERS] }) {
  const deployment = await deploy(row.topology);
  /** @type {Awaited<ReturnType<typeof startContestant>>[]} */
  const contestants = [];
  /** @param {Round} round */
  const takeTurns = async (round) => {
    const figures = [];
    for (const contestant of contestants) figures.push(await contestant.round(round));
    return figures;
  };
  try {
    await row.beforeAll?.(deployment.client);
    await Promise.all(
      row.contestants.map(async (_, index) => {
        contestants[index] = await startContestant(row, index, deployment);
      }),
    );
    await takeTurns({ callers: curve[0], ...WARM_UP });
    const outcomes = [];
    for (const callers of curve) {
      /** @type {Figures[][]} */
      const turns = [];
      while (turns.length < rounds)
        turns.push(await takeTurns({ callers, ms: ms * (row.lengthen ?? 1) }));
      const results = row.contestants.map(({ name, role }, index) => ({
        name,
        role,
        ...medians(turns.map((figures) => figures[index])),
      }));
      outcomes.push({ callers, results });
    }
    return outcomes;
  } finally {
    contestants.forEach((contestant) => contestant.stop());
    await deployment.stop();
  }
}
