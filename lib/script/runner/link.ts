import { CLOSES_BLOCK, OPENS_BLOCK, tokensOf } from './lua-tokens.js';

/** Lua expressions, by the names in capitals that stand for them in the package's Lua. */
export type Settings = Readonly<Record<string, string | number | boolean>>;

interface Line {
  readonly text: string;
  /** The variables that it may use. */
  readonly names: readonly string[];
  /** How many blocks are open after it. */
  readonly depth: number;
}

function linesOf(source: string): Line[] {
  let depth = 0;
  return source.split('\n').map((text) => {
    const words = tokensOf(text).map((token) => token.text);
    for (const word of words)
      depth += Number(OPENS_BLOCK.has(word)) - Number(CLOSES_BLOCK.has(word));
    return {
      text,
      depth,
      names: words.filter((word, i) => /^\w+$/.test(word) && words[i - 1] !== '.'),
    };
  });
}

/** Leaves out each block `if SETTING then` whose setting is false. Such a block has no `else`. */
function enabled(lines: readonly Line[], settings: Settings): Line[] {
  let skippedDepth = Infinity;
  return lines.filter(({ text, depth }) => {
    const skipping = skippedDepth < Infinity;
    if (depth < skippedDepth) skippedDepth = Infinity;
    if (skipping) return false;
    if (settings[/^if ([A-Z_]+) then$/.exec(text)?.[1] ?? ''] !== false) return true;
    skippedDepth = depth;
    return false;
  });
}

/** Leaves out the outermost local functions that nothing uses. A use comes after its definition. */
function reachable(lines: readonly Line[], settings: Settings): Line[] {
  const used = new Set<string>();
  const kept: Line[] = [];
  let statement: Line[] = [];
  for (let i = lines.length - 1; i >= 0; i--) {
    statement.push(lines[i]!);
    if (lines[i - 1]?.depth) continue;
    const defined = /^local function (\w+)/.exec(lines[i]!.text)?.[1];
    if (!defined || used.has(defined)) {
      kept.push(...statement);
      for (const name of statement.flatMap(({ names }) => names)) {
        used.add(name);
        if (Object.hasOwn(settings, name))
          for (const { text } of tokensOf(String(settings[name]))) used.add(text);
      }
    }
    statement = [];
  }
  return kept.toReversed();
}

/**
 * Gives a function that cuts a bundled text down to what one script needs. Redis evaluates every
 * definition of a script on each call, at about a tenth of the cost of a command.
 */
export function linker(source: string): (settings: Settings) => string {
  let lines: Line[] | undefined;
  return (settings) =>
    reachable(enabled((lines ??= linesOf(source)), settings), settings)
      .map(({ text }) => text)
      .join('\n')
      .replace(/(?<![\w.'])[A-Z][A-Z_]+\b(?!')/g, (name) => String(settings[name] ?? name));
}
