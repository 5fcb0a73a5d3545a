/** @import { Outcome, Result, Row } from './types.js' */

/** @typedef {ReturnType<typeof summarize>} Summary */

/** @param {number} value */
export const number = (value) => value.toLocaleString('en-US', { maximumSignificantDigits: 3 });

/**
 * Ours beside the fastest of those that it is compared with. A row may have none.
 * @param {Row} row
 * @param {Outcome} outcome
 */
export function summarize(row, { callers, results }) {
  /** @param {Result['role'][]} roles */
  const withRole = (...roles) => results.filter((result) => roles.includes(result.role));
  const [ours] = withRole('ours');
  const rival = withRole('peer', 'baseline')
    .toSorted((a, b) => b.perSecond - a.perSecond)
    .at(0);
  const ratio = rival && ours.perSecond / rival.perSecond;
  return { ...row, callers, ours, rival, references: withRole('reference'), ratio };
}

/**
 * One outcome for the terminal.
 * @param {Row} row
 * @param {Outcome} outcome
 */
export function describe(row, outcome) {
  const { id, title, callers, ratio } = summarize(row, outcome);
  const lines = outcome.results.map((result) =>
    [
      `  ${result.name.padEnd(40)}`,
      `${number(result.perSecond).padStart(9)}/s`,
      `p99 ${number(result.p99Ms).padStart(6)} ms`,
      `longest ${number(result.longestMs).padStart(6)} ms`,
      `Node ${number(result.nodeMicros).padStart(5)} µs/op`,
      `Redis ${number(result.redisMicros).padStart(5)} µs/op`,
      `${number(result.scriptCalls).padStart(6)} scripts/op`,
      result.replicaBytes > 0
        ? `${number(result.replicaBytes)} B/op to the replica`
        : `peak ${number(result.peakMiB)} MiB`,
    ].join('  '),
  );
  const heading = `${title} [${id}, ${callers} at once]${ratio ? `: ${ratio.toFixed(2)}x` : ''}`;
  return [heading, ...lines, ''].join('\n');
}
