import { say } from './dom.js';
import { known, onChange, redraw } from './store.js';

/**
 * A line of text that goes away when it is no longer true. This gives the function that sets it:
 * `text` is asked again after every read of the server, until it gives nothing or an outage ends.
 */
export function noticeIn(node) {
  let notice;
  onChange(() => {
    const text = notice?.recoveries === known.recoveries && notice.text();
    if (!text) notice = undefined;
    say(node, text || '', notice?.tone);
  });
  return (text, tone) => {
    notice = text && { text, tone, recoveries: known.recoveries };
    redraw();
  };
}

/** Says why a request failed. A 429 counts down, and then says nothing. */
export function reasonOf({ status, body, retryAt }) {
  if (status === 0) return 'No answer came. It is safe to try again.';
  if (status !== 429) return `${body.message} (${status}).`;
  const seconds = Math.ceil((retryAt - Date.now()) / 1000);
  return seconds > 0 ? `Too many requests (429). Try again in ${seconds} s.` : '';
}
