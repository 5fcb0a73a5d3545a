import { spawnSync } from 'node:child_process';
import { appendFileSync, cpSync, mkdtempSync, rmSync, symlinkSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { onCleanup } from '../support/cleanup.js';

const ADDED = `
export type Bare = string;
/** Options. */
export interface NewOptions { size?: number }
/** A function. */
export function untaught() {}
`;

test('the check of the API reference names each gap, and pages that are out of date', () => {
  const copy = mkdtempSync(join(tmpdir(), 'interlock-reference-'));
  onCleanup(() => rmSync(copy, { recursive: true }));
  for (const path of ['lib', 'scripts', 'docs/api', 'package.json', 'tsconfig.json']) {
    cpSync(path, join(copy, path), { recursive: true });
  }
  symlinkSync(resolve('node_modules'), join(copy, 'node_modules'), 'junction');
  appendFileSync(join(copy, 'lib/terminus/index.ts'), ADDED);

  const script = join(copy, 'scripts/api-reference/generate.js');
  const run = spawnSync(process.execPath, [script, '--check'], { encoding: 'utf8' });
  expect(run.stderr.trim().split('\n').sort()).toEqual([
    'docs/api is out of date: run "npm run docs:api".',
    'terminus.Bare has no description.',
    'terminus.NewOptions.size has no description.',
    'terminus.untaught has no @example.',
  ]);
  expect(run.status).toBe(1);
});
