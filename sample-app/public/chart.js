import { byId } from './dom.js';

const SPAN_S = 30;
const MARGIN = { left: 48, top: 14, bottom: 22 };

// 1.25M, not 1,250,000: a label must fit the margin.
const compact = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });

let samples = [];

function shape(tag, attributes, text = '') {
  const node = document.createElementNS('http://www.w3.org/2000/svg', tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
  return node;
}

/** A sample holds a running total of denials. This gives how many fell in each second. */
function denialsBySecond() {
  const seconds = new Map();
  samples.slice(1).forEach(({ at, denials }, before) => {
    const added = denials - samples[before].denials;
    if (added > 0) seconds.set(Math.floor(at), (seconds.get(Math.floor(at)) ?? 0) + added);
  });
  return seconds;
}

/** To a round number whose half is one too: 150, 2,000, 3,500,000. */
function roundUp(value) {
  const step = 10 ** Math.floor(Math.log10(value)) / 2;
  return Math.ceil(value / step) * step;
}

function draw() {
  if (samples.length === 0) return;
  const now = samples.at(-1).at;
  const chart = byId('chart');
  const { width, height } = chart.getBoundingClientRect();
  const denials = denialsBySecond();
  const values = samples.flatMap(({ stock, waiting }) => [stock, waiting]);
  const top = roundUp(Math.max(100, ...values, ...denials.values()));
  const x = (at) => width - (Math.min(now - at, SPAN_S) / SPAN_S) * (width - MARGIN.left);
  const y = (value) => MARGIN.top + (1 - value / top) * (height - MARGIN.top - MARGIN.bottom);
  const points = (name) => samples.map((sample) => `${x(sample.at)},${y(sample[name])}`).join(' ');

  const grid = [0, top / 2, top].flatMap((value) => [
    shape('line', { class: 'grid', x1: MARGIN.left, x2: width, y1: y(value), y2: y(value) }),
    shape(
      'text',
      { x: MARGIN.left - 6, y: y(value) + 4, 'text-anchor': 'end' },
      compact.format(value),
    ),
  ]);
  const bars = Array.from(denials, ([second, count]) =>
    shape('rect', {
      class: 'denied',
      x: x(second),
      y: y(count),
      width: (x(second + 1) - x(second)) * 0.7,
      height: y(0) - y(count),
    }),
  );
  const floor = `${width},${y(0)} ${x(samples[0].at)},${y(0)}`;
  chart.replaceChildren(
    ...grid,
    shape('text', { x: MARGIN.left, y: height - 5 }, `${SPAN_S} s ago`),
    shape('text', { x: width, y: height - 5, 'text-anchor': 'end' }, 'now'),
    shape('polygon', { class: 'area', points: `${points('stock')} ${floor}` }),
    ...bars,
    shape('polyline', { class: 'queue', points: points('waiting') }),
    shape('polyline', { class: 'left', points: points('stock') }),
  );
}

export function addSample(sample) {
  const now = performance.now() / 1000;
  samples = [...samples.filter(({ at }) => now - at < SPAN_S), { ...sample, at: now }];
  draw();
}

new ResizeObserver(draw).observe(byId('chart'));
