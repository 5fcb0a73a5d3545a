// Every subpath gives the same classes to `import` and to `require`.
import { equal, ok } from 'node:assert/strict';
import { createRequire } from 'node:module';

const require = createRequire(import.meta.url);
const { name, exports } = require('nestjs-interlock/package.json');

for (const subpath of Object.keys(exports).filter((path) => !path.endsWith('.json'))) {
  const id = name + subpath.slice(1);
  const imported = Object.entries(await import(id));
  ok(imported.length > 0, `${id} exports nothing`);
  for (const [key, value] of imported) equal(require(id)[key], value, `${id} has two of ${key}`);
}
ok(require(name).LockService);
console.log('passed');
