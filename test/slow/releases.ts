import { execFileSync } from 'node:child_process';
import { mkdtempSync, realpathSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { onCleanup } from '../support/cleanup.js';
import { startProcess } from '../support/processes.js';

const RELEASE = '3e3d7a9';

/** Gives a plugin that bundles release 0.1.0, from the git history, in place of this build. */
function buildRelease() {
  const folder = realpathSync(mkdtempSync(join(tmpdir(), 'interlock-release-')));
  onCleanup(() => rmSync(folder, { recursive: true }));
  const cwd = fileURLToPath(new URL('../..', import.meta.url));
  const paths = ['lib', 'scripts', 'package.json'];
  const input = execFileSync('git', ['archive', RELEASE, ...paths], { cwd, maxBuffer: 1e8 });
  execFileSync('tar', ['-x', '-C', folder], { input });
  execFileSync(process.execPath, [join(folder, 'scripts/bundle-lua.js')]);
  const path = join(folder, 'lib/index.ts');
  return {
    name: 'released',
    setup: (build) => build.onResolve({ filter: /^nestjs-interlock$/ }, () => ({ path })),
  };
}

/** Gives a function that starts a process, and gives a function that has it run one of its actions. */
export function usePeers() {
  let released;
  beforeAll(() => void (released = buildRelease()));
  return async (redis, release: 'old' | 'new') => {
    const program = new URL('programs/peer.ts', import.meta.url);
    const plugins = release === 'old' ? [released] : [];
    const { child, message } = await startProcess(
      program,
      { REDIS: JSON.stringify(redis) },
      plugins,
    );
    await message('ready');
    let calls = 0;
    const call = async (action, ...args): Promise<any> => {
      const type = `reply ${calls++}`;
      child.send({ type, action, args });
      const { value, error } = await message(type);
      if (error) throw new Error(error as string);
      return value;
    };
    return Object.assign(call, { kill: () => child.kill('SIGKILL') });
  };
}
