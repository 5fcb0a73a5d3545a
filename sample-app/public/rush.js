import { asAdmin } from './api.js';
import { byId, format, onClick, say } from './dom.js';

const CROWD = { buyers: 1000, stock: 500 };

const cards = document.querySelectorAll('[data-strategy]');

function verdictOf({ sold, oversold, stock }) {
  if (oversold > 0) return [`Oversold by ${format(oversold)}`, 'bad'];
  return [
    sold === stock ? `Exactly ${format(stock)} sold` : `${format(stock - sold)} left unsold`,
    'good',
  ];
}

/** Without a result, it clears the figures. */
function show(card, [verdict, tone], result) {
  say(card.querySelector('.verdict'), verdict, tone);
  for (const cell of card.querySelectorAll('[data-figure]')) {
    say(cell, result ? format(Math.round(result[cell.dataset.figure])) : '–');
  }
  const { sold = 0, oversold = 0 } = result ?? {};
  card.querySelector('.within').style.width = `${((sold - oversold) / CROWD.buyers) * 100}%`;
  card.querySelector('.over').style.width = `${(oversold / CROWD.buyers) * 100}%`;
}

async function rushAll() {
  for (const card of cards) show(card, ['Waiting']);
  for (const card of cards) {
    show(card, ['Running…']);
    const { ok, status, body } = await asAdmin(`demo/rush/${card.dataset.strategy}`, CROWD);
    if (ok) show(card, verdictOf(body), body);
    else show(card, [status === 409 ? 'Another rush is on' : body.message]);
  }
}

export function setUpRush() {
  for (const card of cards) card.append(byId('result').content.cloneNode(true));
  onClick('start-rush', rushAll);
}
