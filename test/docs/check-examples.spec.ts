import { spawnSync } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { onCleanup } from '../support/cleanup.js';

const script = fileURLToPath(new URL('../../scripts/check-examples.js', import.meta.url));

const PAGE = `# A page
~~~ts
const terms = { lease: '5s' };

@Locked('stock', { by: (sku) => sku.id })
async reserve(sku: string) {
  await this.locks.withLock('a', () => {}, terms);
}
~~~
~~~ts
await locks.acquire('a', terms);
await locks.acquire('a', { leese: '5s' });
~~~
~~~ts
// whole.service.ts
export const service: LockService | null = null;
~~~
~~~js
not.checked(...);
~~~
`;

const SOURCE = `/**
 * @example
 * @Locked('stock', { wait: true })
 * async reserve() {}
 * @param name is no part of the example
 */
`;

test('the check of the examples finds each fault, at its line of the page or source', () => {
  const cwd = mkdtempSync(join(tmpdir(), 'interlock-examples-'));
  onCleanup(() => rmSync(cwd, { recursive: true }));
  writeFileSync(join(cwd, 'page.md'), PAGE.replaceAll('~~~', '```'));
  writeFileSync(join(cwd, 'source.ts'), SOURCE);
  const run = spawnSync(process.execPath, [script, 'page.md', 'source.ts'], {
    cwd,
    encoding: 'utf8',
  });

  expect(run.stderr.match(/^\S.*/gm)).toEqual([
    expect.stringMatching(/^page\.md:5: Property 'id' does not exist on type 'string'/),
    expect.stringMatching(/^page\.md:12: .*'leese'/),
    expect.stringMatching(/^page\.md:16: Cannot find name 'LockService'/),
    expect.stringMatching(/^source\.ts:3: /),
  ]);
  expect(run.status).toBe(1);
}, 90_000);
