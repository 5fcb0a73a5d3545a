// Usage: node scripts/api-reference/generate.js [--check]
// Writes `docs/api/` from the JSDoc of every entry point, and fails if that has gaps.
// With `--check` it leaves the pages alone, and also fails if they are out of date.
import { mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { isDeepStrictEqual, parseArgs } from 'node:util';
import { Application } from 'typedoc';
import { bundleLua } from '../bundle-lua.js';
import { forReaders } from './for-readers.js';
import { gapsIn } from './gaps.js';

const PAGES = 'docs/api';
/** The parts of the main entry point that have pages of their own. The first page to list a name gets it. */
const FEATURES = ['lock', 'rate-limit', 'concurrency', 'once', 'script', 'transaction'];

/** @param {string} folder */
const pagesIn = (folder) =>
  new Map(readdirSync(folder).map((name) => [name, readFileSync(join(folder, name), 'utf8')]));

const { check } = parseArgs({ options: { check: { type: 'boolean' } } }).values;
process.chdir(fileURLToPath(new URL('../..', import.meta.url)));
bundleLua();

const manifest = JSON.parse(readFileSync('package.json', 'utf8'));
const subpaths = Object.keys(manifest.exports).filter((path) => !path.endsWith('.json'));
const out = check ? mkdtempSync(join(tmpdir(), 'interlock-api-')) : PAGES;
const app = await Application.bootstrapWithPlugins({
  options: 'scripts/api-reference/typedoc.json',
  entryPoints: [
    ...[...FEATURES, ...subpaths].map((path) => `lib/${path}/index.ts`),
    'scripts/api-reference/supporting-types.ts',
  ],
  out,
});
forReaders(app);
const project = await app.convert();
if (!project) throw new Error('TypeDoc could not read lib/.');
app.validate(project);
await app.generateOutputs(project);

const problems = gapsIn(project);
if (check) {
  if (!isDeepStrictEqual(pagesIn(out), pagesIn(PAGES))) {
    problems.push(`${PAGES} is out of date: run "npm run docs:api".`);
  }
  rmSync(out, { recursive: true });
}
for (const problem of problems) console.error(problem);
process.exitCode =
  problems.length > 0 || app.logger.hasWarnings() || app.logger.hasErrors() ? 1 : 0;
