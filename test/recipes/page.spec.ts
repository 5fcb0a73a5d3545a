import { readdirSync, readFileSync } from 'node:fs';
import { FILES } from './page.js';

test('every recipe is imported by a test', () => {
  const specs = ['test/recipes', 'test/slow/recipes'].flatMap((folder) =>
    readdirSync(folder)
      .filter((name) => name.endsWith('.spec.ts'))
      .map((name) => readFileSync(`${folder}/${name}`, 'utf8')),
  );
  const isImported = (name) =>
    specs.some((spec) => spec.includes(`generated/${name.replace(/ts$/, 'js')}'`));
  expect(FILES.size).toBeGreaterThan(0);
  expect([...FILES.keys()].filter((name) => !isImported(name))).toEqual([]);
});
