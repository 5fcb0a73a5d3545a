// Usage: npm run bench -- [row...] [--rounds 3] [--ms 300] [--callers 4,16] [--write [--resume]]
// With no row named, it runs them all. --write saves the figures, and rewrites the docs from all that
// are saved. --resume leaves out the rows that are saved already.
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { parseArgs } from 'node:util';
import { measureOverload } from './overload.js';
import { overloadTable, writePage } from './page.js';
import { race } from './race.js';
import { describe } from './report.js';
import { rows } from './rows/index.js';

/** @import { Saved } from './page.js' */

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    write: { type: 'boolean' },
    resume: { type: 'boolean' },
    rounds: { type: 'string', default: '3' },
    ms: { type: 'string', default: '300' },
    callers: { type: 'string' },
  },
});

const ids = [...rows.map((row) => row.id), 'overload'];
const unknown = positionals.find((id) => !ids.includes(id));
if (unknown) throw new Error(`There is no row "${unknown}". The rows are: ${ids.join(', ')}.`);
if (values.write && values.callers) throw new Error('--callers does not go with --write.');

const file = new URL('results.json', import.meta.url);
/** @type {Saved} */
const saved = existsSync(file) ? JSON.parse(readFileSync(file, 'utf8')) : { rows: {} };
/** @param {string} id */
const isSaved = (id) => Boolean(id === 'overload' ? saved.overload : saved.rows[id]);
const options = {
  rounds: Number(values.rounds),
  ms: Number(values.ms),
  curve: values.callers?.split(',').map(Number),
};

for (const id of positionals.length > 0 ? positionals : ids) {
  if (values.resume && isSaved(id)) continue;
  const row = rows.find((one) => one.id === id);
  if (row) {
    saved.rows[id] = await race(row, options);
    for (const outcome of saved.rows[id]) console.log(describe(row, outcome));
  } else {
    saved.overload = await measureOverload();
    console.log(overloadTable(saved.overload));
  }
  if (values.write) writeFileSync(file, JSON.stringify(saved));
}

if (values.write) {
  const missing = ids.filter((id) => !isSaved(id));
  if (missing.length === 0) await writePage(rows, /** @type {Required<Saved>} */ (saved));
  else console.log(`The docs still need ${missing.length} rows, which --write --resume runs.`);
}
