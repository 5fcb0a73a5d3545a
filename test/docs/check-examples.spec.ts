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
~~~js
not.checked(...);
~~~
`;

test('the check of the examples finds each fault, at its line of the page', () => {
  const cwd = mkdtempSync(join(tmpdir(), 'interlock-examples-'));
  onCleanup(() => rmSync(cwd, { recursive: true }));
  writeFileSync(join(cwd, 'page.md'), PAGE.replaceAll('~~~', '```'));
  const run = spawnSync(process.execPath, [script, 'page.md'], { cwd, encoding: 'utf8' });

  expect(run.stderr.trim().split('\n')).toEqual([
    expect.stringMatching(/^page\.md:5: Property 'id' does not exist on type 'string'/),
    expect.stringMatching(/^page\.md:12: .*'leese'/),
  ]);
  expect(run.status).toBe(1);
}, 90_000);
