import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { bundle } from '../test/support/bundle.js';
import { sleep } from '../test/support/waiting.js';
import { breaking } from './broken-builds.js';
import { appFaults } from './faults/app.js';
import { Instance } from './instance.js';
import { STAGES } from './stages.js';
import { dice, now } from './terms.js';

const PROGRAM = fileURLToPath(new URL('app/main.ts', import.meta.url));

/** Three app processes on one topology, with one stream of faults for them and one for Redis. */
class Scenario {
  /** What only the outside knows: faults, losses of data, deaths and audits. */
  records = [];
  folder = mkdtempSync(join(tmpdir(), 'interlock-chaos-'));
  instances = ['a', 'b', 'c'].map((name) => new Instance(name, this));

  constructor(stage, program, seed) {
    Object.assign(this, { stage, program, seed });
  }

  async play(seconds, only) {
    await Promise.all(this.instances.map((instance) => instance.open()));
    const endsAt = now() + seconds * 1000;
    const anyInstance = (random) => random.pick(this.instances);
    const streams = await Promise.allSettled([
      this.inflict('app', appFaults, anyInstance, endsAt, only),
      this.inflict('redis', this.stage.faults, () => this, endsAt, only),
    ]);
    for (const stream of streams) if (stream.status === 'rejected') throw stream.reason;
    await Promise.all(this.instances.map((instance) => instance.stop()));
    await this.audit();
  }

  /** Every kind of fault comes once, in a random order, and then again until the time is up. */
  async inflict(stream, faults, victim, endsAt, only) {
    const random = dice(`${this.seed}/${stream}`);
    const names = Object.keys(faults).filter((name) => !only || only.includes(name));
    for (let round = 0; names.length > 0; round++) {
      for (const name of random.shuffle(names)) {
        await sleep(200 + random.below(300));
        const from = now();
        if (round > 0 && from > endsAt) return;
        await faults[name](victim(random), random);
        this.records.push({ type: 'fault', name, from, to: now() });
      }
    }
  }

  /** Records every sale as Redis has it. */
  async audit() {
    const [at, sales] = [now(), {}];
    for (const { client } of await this.stage.primaries()) {
      const keys = await client.keys('{*}:*');
      for (const sale of new Set(keys.map((key) => key.replace(/:(orders|stock)$/, '')))) {
        const read = client.multi().lrange(`${sale}:orders`, 0, -1).get(`${sale}:stock`);
        const [[, orders], [, stock]] = await read.exec();
        sales[sale] = { orders, stock: Number(stock) };
      }
    }
    this.records.push({ type: 'audit', at, sales });
  }

  /** Saves its own records beside those of the processes, and reads them all. */
  history() {
    const lines = this.records.map((record) => JSON.stringify(record) + '\n');
    writeFileSync(join(this.folder, 'scenario.jsonl'), lines.join(''));
    return readdirSync(this.folder).flatMap((file) => {
      // A process that was killed may have left half a line.
      const whole = readFileSync(join(this.folder, file), 'utf8').split('\n').slice(0, -1);
      return whole.map((line) => JSON.parse(line));
    });
  }
}

/**
 * Runs the app on a topology under faults. Gives the `history`, and the `folder` that holds it,
 * which the caller removes.
 * @param options.broken the name of a broken build to run
 * @param options.only the names of the faults to keep to
 */
export async function playScenario({ topology, seed, seconds, broken = '', only = undefined }) {
  const program = await bundle(PROGRAM, broken ? [breaking(broken)] : []);
  const scenario = new Scenario(await STAGES[topology](), program, `${seed}/${topology}`);
  try {
    await scenario.play(seconds, only);
    return { history: scenario.history(), folder: scenario.folder };
  } finally {
    await Promise.all(scenario.instances.map((instance) => instance.close()));
    await scenario.stage.group.stop();
    rmSync(program);
  }
}
