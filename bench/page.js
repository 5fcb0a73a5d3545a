// The tables and the chart of docs/benchmarks.md.
import { readFileSync, writeFileSync } from 'node:fs';
import { format } from 'prettier';
import { chart } from './chart.js';
import { number, summarize } from './report.js';

/** @import { Overload } from './overload.js' */
/** @import { Summary } from './report.js' */
/** @import { Figures, Outcome, Row } from './types.js' */

/** @typedef {{ rows: Record<string, Outcome[]>, overload?: Overload }} Saved */
/** @typedef {Partial<Record<keyof Figures, string>>} Columns the heading of each figure */

/** @type {Columns} */
const SPEED = {
  perSecond: 'per second',
  p99Ms: 'p99, ms',
  nodeMicros: 'Node CPU, µs',
  redisMicros: 'Redis CPU, µs',
};

/** @param {string[]} header @param {string[][]} lines */
function table(header, lines) {
  return [header, header.map(() => '---'), ...lines]
    .map((cells) => `| ${cells.join(' | ')} |`)
    .join('\n');
}

/** @param {Summary[]} summaries @param {Columns} columns */
function comparison(summaries, columns) {
  const fields = /** @type {(keyof Figures)[]} */ (Object.keys(columns));
  return table(
    ['work', 'callers', 'against', 'ratio', ...Object.values(columns)],
    summaries.map(({ title, callers, contestants, ours, rival, ratio }) => [
      title,
      number(contestants[0].callers ?? callers),
      rival?.name ?? '',
      ratio ? `**${ratio.toFixed(2)}**` : '',
      ...fields.map((field) => number(ours[field]) + (rival ? ` / ${number(rival[field])}` : '')),
    ]),
  );
}

/** @param {Summary[]} summaries */
function details(summaries) {
  /** @param {string} id @param {string} what @param {keyof Figures} field */
  const pair = (id, what, field) =>
    summaries.flatMap(({ id: own, title, ours, rival }) =>
      own === id && rival
        ? [[title, what, number(ours[field]), `${number(rival[field])} (${rival.name})`]]
        : [],
    );
  const references = summaries.flatMap(({ title, node, ours, references }) =>
    references.map(({ name, perSecond }) => [
      node ? `${title}, Node ${node}` : title,
      'per second',
      `${number(ours.perSecond)} (${(ours.perSecond / perSecond).toFixed(2)}x)`,
      `${number(perSecond)} (${name})`,
    ]),
  );
  return table(
    ['work', 'figure', 'ours', 'other'],
    [
      ...pair('lock-contended', 'longest wait, ms', 'longestMs'),
      ...pair('lock-contended-distant', 'longest wait, ms', 'longestMs'),
      ...pair('waiters', 'commands a grant', 'scriptCalls'),
      ...references,
    ],
  );
}

/** @param {Overload} overload */
export function overloadTable({ capacity, lines }) {
  const header = ['offered', 'useful sales a second', 'sales made and reported as failed'];
  const cells = lines.map(({ load, ours, plain }) => [
    `${load} x ${number(capacity)} a second`,
    `${number(ours.perSecond)} / ${number(plain.perSecond)}`,
    `${number(ours.unacknowledged)} / ${number(plain.unacknowledged)}`,
  ]);
  return table(header, cells);
}

/**
 * Replaces the tables between the page's markers, and the chart.
 * @param {Row[]} rows
 * @param {Required<Saved>} saved
 */
export async function writePage(rows, saved) {
  const summaries = rows.flatMap((row) => saved.rows[row.id].map((one) => summarize(row, one)));
  /** @param {string} [name] */
  const variant = (name) => summaries.filter((summary) => summary.variant === name);
  /** @param {Summary} summary */
  const hasPeer = ({ rival }) => rival?.role === 'peer';
  const withMemory = { ...SPEED, peakMiB: 'peak MiB' };
  /** @type {Record<string, string>} */
  const tables = {
    curve: comparison(variant('curve'), SPEED),
    peers: comparison(variant().filter(hasPeer), withMemory),
    details: details(summaries),
    distant: comparison(variant('distant'), SPEED),
    replica: comparison(variant('replica'), { ...SPEED, replicaBytes: 'bytes to the replica' }),
    node24: comparison(variant('node24'), withMemory),
    others: comparison(
      variant().filter((summary) => !hasPeer(summary)),
      withMemory,
    ),
    overload: overloadTable(saved.overload),
  };
  const page = new URL('../docs/benchmarks.md', import.meta.url);
  const text = readFileSync(page, 'utf8').replace(
    /(<!-- (\w+) -->)[^]*?(<!-- end -->)/g,
    (_, start, name, end) => `${start}\n\n${tables[name]}\n\n${end}`,
  );
  writeFileSync(page, await format(text, { parser: 'markdown' }));
  writeFileSync(new URL('../docs/images/benchmarks.svg', import.meta.url), chart(variant('curve')));
}
