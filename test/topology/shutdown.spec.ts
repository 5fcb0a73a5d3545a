import { startProcess } from '../support/processes.js';
import { startCluster, startSentinel } from '../support/topologies.js';
import { running } from './support.js';

/** Kills the first server and freezes the rest, has the app close, and gives its exit code. */
async function closeWithout(settings, [killed, ...frozen]) {
  const program = new URL('programs/closer.ts', import.meta.url);
  const app = await startProcess(program, { SETTINGS: JSON.stringify(settings) });
  await app.message('ready');
  for (const server of frozen) server.freeze();
  await killed.kill();
  app.child.send('close');
  return (await app.exited)[0];
}

test('nothing keeps the process alive after close, with its Cluster or Sentinel gone', async () => {
  const codes = await Promise.all([
    running(startCluster()).then(({ nodes, servers }) => closeWithout({ nodes }, servers)),
    running(startSentinel()).then(({ options, servers, sentinels }) =>
      closeWithout(options, [...servers, ...sentinels] as any),
    ),
  ]);
  expect(codes).toEqual([0, 0]);
});
