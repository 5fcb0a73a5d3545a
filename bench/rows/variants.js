// The main rows again, under other conditions.

/** @import { Row } from '../types.js' */

const CURVE = [1, 4, 8, 16, 32, 50, 64, 100, 500];

/** Each variant's name, and the id of its row. */
const MAIN = { limit: 'sliding-window', lock: 'lock', script: 'script' };
const ON_NODE_24 = {
  ...MAIN,
  once: 'once',
  fastify: 'fastify',
  'fastify-locked': 'fastify-locked',
};

/** @param {Row[]} rows */
export function variantsOf(rows) {
  /**
   * @param {Record<string, string>} ids
   * @param {string} suffix
   * @param {Partial<Row>} conditions
   * @returns {Row[]}
   */
  const vary = (ids, suffix, conditions) =>
    Object.entries(ids).map(([name, id]) => {
      const [row] = rows.filter((one) => one.id === id);
      // To save time, these have only the first peer, with its two settings. It is the fastest.
      const contestants = row.contestants.slice(0, 3);
      return { ...row, ...conditions, contestants, id: `${name}-${suffix}`, variant: suffix };
    });
  return [
    ...vary(MAIN, 'curve', { curve: CURVE }),
    ...vary(MAIN, 'distant', { topology: 'distant', curve: [16, 128] }),
    ...vary({ ...MAIN, 'script-read': 'script-read' }, 'replica', {
      topology: 'replicated',
      curve: [1, 128],
    }),
    ...vary(ON_NODE_24, 'node24', { node: 24 }),
  ];
}
