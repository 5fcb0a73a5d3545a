export const byId = (id) => document.getElementById(id);

export const format = (number) => number.toLocaleString('en');

export const formatCents = (cents) =>
  (cents / 100).toLocaleString('en', { style: 'currency', currency: 'USD' });

/** Strings among `children` become text nodes. Nothing on this page is ever parsed as HTML. */
export function element(tag, ...children) {
  const node = document.createElement(tag);
  node.append(...children);
  return node;
}

/** Shows a message, as `'good'` or `'bad'` news, as one to `'wait'` on, or as none of these. */
export function say(node, text, tone) {
  if (node.textContent !== text) node.textContent = text;
  if (tone) node.dataset.tone = tone;
  else delete node.dataset.tone;
}

// Not `disabled`, which would take the keyboard's focus away from the button.
export const setBusy = (button, isBusy) => button.setAttribute('aria-disabled', isBusy);

/** Runs `action`, unless the one that this button started before is still running. */
export async function press(button, action) {
  if (button.getAttribute('aria-disabled') === 'true') return;
  setBusy(button, true);
  try {
    await action();
  } finally {
    setBusy(button, false);
  }
}

export function onClick(id, action) {
  byId(id).addEventListener('click', () => press(byId(id), action));
}
