// Usage: npm run test:matrix -- [--only <name>]... [paths of tests]
// Runs the tests on each supported server, Node and ioredis, checks the package on each Node,
// and runs the slow suites. Programs that the system does not have come from conda-forge.
import { execFileSync, spawnSync } from 'node:child_process';
import { delimiter, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';
import { condaBin } from './conda.js';
import { redisBinary } from './redis-binary.js';

/** @type {Record<string, { conda?: string, node?: number, env?: NodeJS.ProcessEnv, script?: string }>} */
const MATRIX = {
  'redis-6.2': { conda: 'redis-server=6.2', node: 20 },
  // What `npm test` runs: Redis 7.0 on Debian 12 and Ubuntu 24.04.
  system: {},
  'redis-8': { conda: 'redis-server=8', node: 24 },
  valkey: { conda: 'valkey-server', node: 22 },
  'ioredis-5': { env: { IOREDIS: 'ioredis5' } },
  'package-20': { script: 'check:package', node: 20 },
  'package-22': { script: 'check:package', node: 22 },
  'package-24': { script: 'check:package', node: 24 },
  slow: { script: 'test:slow' },
};

/** @param {string} name @param {string[]} paths */
function run(name, paths) {
  const { conda, node, env, script = 'test' } = MATRIX[name];
  const PATH = (node ? condaBin(`nodejs=${node}`) + delimiter : '') + process.env.PATH;
  const runtime = execFileSync('node', ['--version'], { env: { PATH }, encoding: 'utf8' }).trim();
  const server = conda
    ? { command: join(condaBin(conda), conda.replace(/=.*/, '')), env: process.env }
    : redisBinary();
  const banner = execFileSync(server.command, ['--version'], { env: server.env, encoding: 'utf8' });
  const version = /v=(\S+)/.exec(banner)?.[1];
  console.log(`\n${name} (server ${version}, Node ${runtime})`);
  const { status } = spawnSync('npm', ['run', script, '--silent', '--', ...paths], {
    cwd: fileURLToPath(new URL('..', import.meta.url)),
    env: { ...process.env, PATH, ...env, ...(conda && { REDIS_SERVER: server.command }) },
    stdio: 'inherit',
  });
  return { name, server: version, node: runtime, passed: status === 0 };
}

const { values, positionals } = parseArgs({
  options: { only: { type: 'string', multiple: true, default: Object.keys(MATRIX) } },
  allowPositionals: true,
});
if (!values.only.every((name) => Object.hasOwn(MATRIX, name))) {
  console.error(`--only must be one of: ${Object.keys(MATRIX).join(', ')}`);
  process.exit(2);
}
const results = values.only.map((name) => run(name, positionals));
console.table(results);
process.exitCode = results.every(({ passed }) => passed) ? 0 : 1;
