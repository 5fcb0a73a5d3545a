import { rush } from './api.js';
import { byId, format, onClick, say } from './dom.js';
import { noticeIn, reasonOf } from './notice.js';
import { known, refresh } from './store.js';

const CROWD = { buyers: 1000, stock: 500 };

const cards = document.querySelectorAll('[data-strategy]');
const tell = noticeIn(byId('rush-notice'));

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
  let pending = [];
  const showPending = () =>
    pending.forEach((card, at) => show(card, [at ? 'Waiting' : 'Running…']));
  tell();
  const answer = await rush(CROWD, {
    onStart() {
      pending = [...cards];
      showPending();
    },
    onResult(result) {
      const card = pending.find(({ dataset }) => dataset.strategy === result.strategy);
      show(card, verdictOf(result), result);
      pending = pending.filter((other) => other !== card);
      showPending();
    },
  });
  for (const card of pending) show(card, ['Not run']);
  await refresh();
  if (answer.status === 409) {
    tell(
      () => known.state?.isRushing && 'Another rush is under way. Try again when it ends.',
      'wait',
    );
  } else if (pending.length > 0) tell(() => 'The rush was cut short.', 'bad');
  else if (!answer.ok) tell(() => reasonOf(answer), 'bad');
}

export function setUpRush() {
  for (const card of cards) card.append(byId('result').content.cloneNode(true));
  onClick('start-rush', rushAll);
}
