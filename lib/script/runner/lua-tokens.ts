/** A name, a literal or an operator of Lua, and its place in the text. */
export interface Token {
  readonly text: string;
  readonly at: number;
}

const LONG_BRACKETS = String.raw`\[(?<level>=*)\[[^]*?(?:\]\k<level>\]|$)`;
const QUOTED = String.raw`"(?:\\[^]|[^"\\\n])*"?|'(?:\\[^]|[^'\\\n])*'?`;
const WORD = String.raw`\.?\d[\d.]*(?:[eE][+-])?\w*|\w+`;
const TOKEN = new RegExp(
  String.raw`(?:--)?${LONG_BRACKETS}|--[^\n]*|${QUOTED}|${WORD}|[=~<>]=|::|\.{2,3}|\S`,
  'g',
);

/** The tokens of a text, without its comments. For a text that does not compile they mean nothing. */
export function tokensOf(source: string): Token[] {
  const tokens: Token[] = [];
  for (const { 0: text, index: at } of source.matchAll(TOKEN)) {
    if (!text.startsWith('--')) tokens.push({ text, at });
  }
  return tokens;
}

/** The words that open a block. `while` and `for` open theirs with `do`. */
export const OPENS_BLOCK = new Set(['function', 'if', 'do', 'repeat']);
export const CLOSES_BLOCK = new Set(['end', 'until']);
