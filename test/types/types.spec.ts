import { spawnSync } from 'node:child_process';

test('key functions get their types from the method, so a typo does not compile', () => {
  const tsc = ['node_modules/typescript/bin/tsc', '-p', 'test/types'];
  expect(spawnSync(process.execPath, tsc, { encoding: 'utf8' })).toMatchObject({
    stdout: '',
    status: 0,
  });
}, 90_000);
