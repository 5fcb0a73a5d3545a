import type { INestApplicationContext as App } from '@nestjs/common';
import { detailOf } from '../common/errors.js';
import { printable } from '../common/printable.js';
import { ConnectionManager } from '../redis/connection-manager.js';
import type { Connection } from '../redis/connection/connection.js';
import type { Options } from './commands.js';
import { connect } from './connect.js';
import type { Target } from './connect.js';
import { fail, findingsOn, ok } from './findings.js';
import type { Finding } from './findings.js';
import { json, print } from './output.js';
import { withoutPasswords } from './secrets.js';
import { spreadFindings } from './spread.js';
import { runTrials } from './trials.js';

const LAYOUTS = {
  unknown: 'one server',
  single: 'one server',
  sharded: 'shards behind one endpoint',
  cluster: 'a Cluster',
};

/** What the primaries agree on is said once. The rest is said with their addresses. */
async function examinePrimaries(app: App, target: Target, inQuorum: boolean): Promise<Finding[]> {
  const manager = app.get(ConnectionManager);
  await manager.ping();
  const { layout } = manager.keys;
  const arbitrated = layout === 'cluster' || target.sentinel !== undefined;
  const examine = async ({ server, client }: Connection) =>
    findingsOn({ ...server, arbitrated, inQuorum, text: server.info ? await client.info() : '' });
  const addresses = [...manager.topology.primaries()];
  const places = new Map<string, string[]>();
  for (const address of addresses) {
    for (const finding of await manager.main.use(address, examine, { repeatable: true })) {
      const text = JSON.stringify(finding);
      places.set(text, [...(places.get(text) ?? []), address]);
    }
  }
  const kind = target.sentinel === undefined ? LAYOUTS[layout] : 'a primary under Sentinel';
  const size = addresses.length > 1 ? ` of ${addresses.length} primaries` : '';
  return [
    ok('connection', `Connected to ${kind}${size}.`),
    ...Array.from(places, ([text, where]) => {
      const finding = JSON.parse(text) as Finding;
      if (where.length === addresses.length) return finding;
      return { ...finding, message: `On ${where.join(', ')}: ${finding.message}` };
    }),
    ...(await spreadFindings(app)),
  ];
}

async function examine(target: Target, inQuorum = false): Promise<Finding[]> {
  let app: App | undefined;
  try {
    app = await connect(target);
    const findings = await examinePrimaries(app, target, inQuorum);
    return inQuorum ? findings : [...findings, ...(await runTrials(app, Boolean(target.quorum)))];
  } catch (error) {
    const fix = 'Check --redis: its host, port, credentials and TLS, and that it is a primary.';
    return [fail('connection', withoutPasswords(detailOf(error)), fix)];
  } finally {
    await app?.close();
  }
}

/** Prints what the deployment can do, and gives whether the package can run safely on it. */
export async function doctor(options: Target & Options): Promise<boolean> {
  const { prefix, keyPrefix, quorum = [] } = options;
  const findings = await examine(options);
  for (const [i, redis] of quorum.entries()) {
    const own = await examine({ redis, prefix, keyPrefix }, true);
    findings.push(...own.map((each) => ({ ...each, check: `quorum ${i + 1} ${each.check}` })));
  }
  const safe = findings.every(({ status }) => status !== 'fail');
  const width = Math.max(...findings.map(({ check }) => check.length));
  const lines = findings.flatMap(({ check, status, message, fix }) => [
    `${status.padEnd(4)}  ${check.padEnd(width)}  ${printable(message)}`,
    ...(fix ? [`${' '.repeat(width + 8)}Fix: ${fix}`] : []),
  ]);
  lines.push('', `The package ${safe ? 'can' : 'cannot'} run safely here.`);
  await print(`${options.json ? json({ safe, findings }) : lines.join('\n')}\n`);
  return safe;
}
