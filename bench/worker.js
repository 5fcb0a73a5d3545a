// One contestant of one row, which runs a round each time that it is asked to.
import { measure } from './measure.js';
import { rows } from './rows/index.js';

/** @import { Round, Servers } from './types.js' */

/** @type {{ id: string, index: number, servers: Servers }} */
const { id, index, servers } = JSON.parse(process.argv[2]);
const [row] = rows.filter((one) => one.id === id);
const operation = await row.contestants[index].start(servers);
let first = 0;
let cpuMicros = 0;

process.on('disconnect', () => process.exit());
process.on('message', async (/** @type {Round} */ round) => {
  // An HTTP server is loaded by the parent, and reports only what it has used.
  const result =
    typeof operation === 'number' ? undefined : await measure(operation, { ...round, first });
  first += result?.count ?? 0;
  const { user, system } = process.cpuUsage();
  const cpuSeconds = (user + system - cpuMicros) / 1e6;
  cpuMicros = user + system;
  process.send?.({ ...result, cpuSeconds, peakMiB: process.resourceUsage().maxRSS / 1024 });
});
process.send?.({ port: typeof operation === 'number' ? operation : undefined });
