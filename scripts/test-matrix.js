// Usage: npm run test:matrix -- [--only <name>]... [paths of tests]
// Runs the tests on each supported server, and with the older ioredis. Servers that the system does
// not have come from conda-forge, into `.redis/`.
import { execFileSync, spawnSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';
import { REDIS_HOME, redisBinary } from './redis-binary.js';

const MATRIX = {
  'redis-6.2': { conda: 'redis-server=6.2' },
  // What `npm test` runs: Redis 7.0 on Debian 12 and Ubuntu 24.04.
  system: {},
  'redis-8': { conda: 'redis-server=8' },
  valkey: { conda: 'valkey-server' },
  'ioredis-5': { env: { IOREDIS: 'ioredis5' } },
};

function fail(problem) {
  console.error(problem);
  process.exit(2);
}

function install(name, spec) {
  const prefix = join(REDIS_HOME, name);
  const binary = join(prefix, 'bin', spec.split('=')[0]);
  if (existsSync(binary)) return binary;
  console.log(`Installing ${spec} into .redis/${name}`);
  const flags = ['--yes', '--quiet', '--override-channels', '--channel', 'conda-forge'];
  const { error, status } = spawnSync('micromamba', ['create', ...flags, '-p', prefix, spec], {
    stdio: 'inherit',
  });
  if (error) fail(`Put micromamba on PATH: it is needed to install ${spec}.`);
  if (status !== 0) fail(`micromamba could not install ${spec}.`);
  return binary;
}

function run(name, paths) {
  const { conda, env } = MATRIX[name];
  const server = conda ? { command: install(name, conda) } : redisBinary();
  const banner = execFileSync(server.command, ['--version'], { env: server.env, encoding: 'utf8' });
  const version = /v=(\S+)/.exec(banner)[1];
  console.log(`\n${name} (server ${version})`);
  const { status } = spawnSync('npm', ['test', '--silent', '--', ...paths], {
    cwd: fileURLToPath(new URL('..', import.meta.url)),
    env: { ...process.env, ...env, ...(conda && { REDIS_SERVER: server.command }) },
    stdio: 'inherit',
  });
  return { name, server: version, passed: status === 0 };
}

const { values, positionals } = parseArgs({
  options: { only: { type: 'string', multiple: true, default: Object.keys(MATRIX) } },
  allowPositionals: true,
});
if (!values.only.every((name) => Object.hasOwn(MATRIX, name))) {
  fail(`--only must be one of: ${Object.keys(MATRIX).join(', ')}`);
}
const results = values.only.map((name) => run(name, positionals));
console.table(results);
process.exitCode = results.every(({ passed }) => passed) ? 0 : 1;
