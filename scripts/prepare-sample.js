// Installs and builds what the sample needs, unless it is up to date.
import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';

const root = fileURLToPath(new URL('..', import.meta.url));
const node = (...args) => execFileSync(process.execPath, args, { cwd: root, stdio: 'inherit' });
const changedAt = (...path) => statSync(join(root, ...path), { throwIfNoEntry: false })?.mtimeMs;

function isStale(output, sources) {
  const builtAt = changedAt(output) ?? 0;
  const names = ['.', ...readdirSync(join(root, sources), { recursive: true })];
  return names.some((name) => changedAt(sources, name) > builtAt);
}

function isAbandoned(turn) {
  try {
    process.kill(Number(readFileSync(turn, 'utf8')), 0);
    return false;
  } catch (error) {
    return error.code === 'ESRCH';
  }
}

/** Two instances that start together must not delete each other's `dist/` or `node_modules/`. */
async function takeTurn() {
  const turn = join(tmpdir(), `interlock-${createHash('sha256').update(root).digest('hex')}.pid`);
  for (let tries = 1; ; tries++) {
    try {
      writeFileSync(turn, String(process.pid), { flag: 'wx' });
      return () => rmSync(turn, { force: true });
    } catch (error) {
      if (error.code !== 'EEXIST') throw error;
      if (isAbandoned(turn)) rmSync(turn, { force: true });
      if (tries === 50) console.log(`Waiting for the build of the process named in ${turn}`);
      await sleep(100);
    }
  }
}

export async function prepareSample() {
  const endTurn = await takeTurn();
  try {
    node('scripts/install.js', 'sample-app');
    // Each build writes the file named here last.
    if (isStale('dist/cjs/package.json', 'lib')) {
      console.log('Building nestjs-interlock');
      node('scripts/build.js');
    }
    if (isStale('sample-app/dist/.built', 'sample-app/src')) {
      console.log('Building the sample');
      rmSync(join(root, 'sample-app/dist'), { recursive: true, force: true });
      node('node_modules/typescript/bin/tsc', '-p', 'sample-app/tsconfig.build.json', '--noCheck');
      writeFileSync(join(root, 'sample-app/dist/.built'), '');
    }
  } finally {
    endTurn();
  }
}
