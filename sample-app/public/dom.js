export const byId = (id) => document.getElementById(id);

export const format = (number) => number.toLocaleString('en');

/** Strings among `children` become text nodes. Nothing on this page is ever parsed as HTML. */
export function element(tag, ...children) {
  const node = document.createElement(tag);
  node.append(...children);
  return node;
}

/** Shows a message, as `'good'` or `'bad'` news or neither. */
export function say(node, text, tone) {
  if (node.textContent !== text) node.textContent = text;
  if (tone) node.dataset.tone = tone;
  else delete node.dataset.tone;
}

/** Runs `action` on a click, and keeps the button off until it is done. */
export function onClick(id, action) {
  const button = byId(id);
  button.addEventListener('click', async () => {
    button.disabled = true;
    try {
      await action();
    } finally {
      button.disabled = false;
    }
  });
}
