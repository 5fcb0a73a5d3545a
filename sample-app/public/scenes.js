// The buttons that put the sale under pressure.
import { buy, restock } from './api.js';
import { byId, onClick, say } from './dom.js';
import { noticeIn } from './notice.js';
import { refresh } from './store.js';

const OUTCOMES = {
  200: 'restocked',
  201: 'bought',
  409: 'refused',
  410: 'sold out',
  429: 'rate limited',
};

const LESSONS = {
  buyers: 'One Lua script checks the stock and takes an item, so none is sold twice.',
  clicks: 'The limit lets 10 requests through in 10 s, and the cap lets one of them buy.',
  restocks: 'A lock lines them up, so the slow warehouse gets one at a time.',
};

const tell = noticeIn(byId('outcome'));
const stranger = () => `buyer-${crypto.randomUUID().slice(0, 8)}`;

async function atOnce(count, what, send) {
  say(byId('lesson'), LESSONS[what]);
  tell(() => `Sending ${count} ${what}…`);
  const answers = await Promise.all(Array.from({ length: count }, () => send()));
  await refresh();
  const tally = new Map();
  for (const { status } of answers) {
    const outcome = OUTCOMES[status] ?? 'failed';
    tally.set(outcome, (tally.get(outcome) ?? 0) + 1);
  }
  const parts = [...tally].sort((a, b) => b[1] - a[1]).map(([outcome, n]) => `${n} ${outcome}`);
  const retryAt = answers.findLast(({ status }) => status === 429)?.retryAt;
  tell(() => {
    const seconds = Math.ceil((retryAt - Date.now()) / 1000);
    const wait = seconds > 0 ? ` Free again in ${seconds} s.` : '';
    return `Of ${count} ${what}: ${parts.join(', ')}.${wait}`;
  });
}

export function setUpScenes() {
  onClick('crowd', () => atOnce(150, 'buyers', () => buy(stranger())));
  onClick('hammer', () => {
    const name = stranger();
    return atOnce(30, 'clicks', () => buy(name));
  });
  onClick('restock', () => atOnce(5, 'restocks', () => restock(20)));
}
