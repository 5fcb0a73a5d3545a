/** @import { Summary } from './report.js' */

const [WIDTH, HEIGHT] = [760, 400];
const [LEFT, RIGHT, TOP, BOTTOM] = [48, 736, 84, 352];
/** Told apart by those who see few colours, too. */
const COLORS = ['#0072b2', '#d55e00', '#009e73'];

/**
 * A line for each row: its ratio by the count of callers, which is on a logarithmic axis.
 * @param {Summary[]} summaries
 */
export function chart(summaries) {
  const counts = [...new Set(summaries.map(({ callers }) => callers))];
  const highest = Math.ceil(Math.max(...summaries.map(({ ratio = 0 }) => ratio)));
  /** @param {number} callers */
  const x = (callers) =>
    (LEFT + ((RIGHT - LEFT) * Math.log(callers)) / Math.log(Math.max(...counts))).toFixed(1);
  /** @param {number} ratio */
  const y = (ratio) => (BOTTOM - ((BOTTOM - TOP) * ratio) / highest).toFixed(1);

  const grid = Array.from(
    { length: highest + 1 },
    (_, ratio) => `
  <path d="M${LEFT} ${y(ratio)}H${RIGHT}" stroke="${ratio === 1 ? '#111' : '#ddd'}"/>
  <text x="${LEFT - 10}" y="${y(ratio)}" dy="4" text-anchor="end">${ratio}x</text>`,
  );
  const ticks = counts.map(
    (callers) => `
  <text x="${x(callers)}" y="${BOTTOM + 18}" text-anchor="middle">${callers}</text>`,
  );
  const lines = [...new Set(summaries.map(({ title }) => title))].map((title, index) => {
    const points = summaries
      .filter((summary) => summary.title === title)
      .map(({ callers, ratio = 0 }) => [x(callers), y(ratio)]);
    const left = LEFT + index * 230;
    return `
  <g fill="${COLORS[index]}">
    <polyline points="${points.join(' ')}" fill="none" stroke="${COLORS[index]}" stroke-width="2"/>
    ${points.map(([cx, cy]) => `<circle cx="${cx}" cy="${cy}" r="3.5"/>`).join('')}
    <circle cx="${left}" cy="58" r="5"/>
    <text x="${left + 10}" y="62" fill="#111">${title.replaceAll('`', '')}</text>
  </g>`;
  });
  return `<svg xmlns="http://www.w3.org/2000/svg" width="${WIDTH}" height="${HEIGHT}" font-family="sans-serif" font-size="12" fill="#111">
  <rect width="${WIDTH}" height="${HEIGHT}" fill="#fff"/>
  <text x="12" y="28" font-size="15" font-weight="bold">Throughput, as a multiple of the fastest peer's</text>
  <text x="${(LEFT + RIGHT) / 2}" y="${HEIGHT - 10}" text-anchor="middle" fill="#555">calls in flight in one process</text>${[...grid, ...ticks, ...lines].join('')}
</svg>
`;
}
