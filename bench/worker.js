// One contestant of one row, which runs a round each time that it is asked to.
import { measure } from './measure.js';
import { rows } from './rows/index.js';

const { id, index, servers } = JSON.parse(process.argv[2]);
const operation = await rows.find((row) => row.id === id).contestants[index].start(servers);
let first = 0;

process.on('disconnect', () => process.exit());
process.on('message', async (round) => {
  const result = round.callers > 0 ? await measure(operation, { ...round, first }) : {};
  first += result.count ?? 0;
  process.send({ ...result, peakMiB: process.resourceUsage().maxRSS / 1024 });
});
process.send({ port: typeof operation === 'number' ? operation : undefined });
