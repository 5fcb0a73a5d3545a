import { CLOSES_BLOCK, OPENS_BLOCK, tokensOf } from './lua-tokens.js';

/** A place where a script calls `redis.call`, `redis.pcall` or a local that stands for one. */
export interface CallSite {
  /** Where the callee's text starts and ends. */
  readonly from: number;
  readonly to: number;
  /** In capitals, if the first argument is a plain string. */
  readonly command: string | undefined;
  /** It is a `pcall`. */
  readonly catches: boolean;
  /** It follows a `return`. */
  readonly returned: boolean;
  /** It is a statement, so its reply is thrown away. */
  readonly unread: boolean;
  /** The script ends after it, in a way that cannot fail. */
  readonly final: boolean;
}

/** What a script's text tells of its runs. */
export interface Outline {
  readonly sites: readonly CallSite[];
  /** It may reach `redis` in other ways than by `sites` and `members`, or mean something else by it. */
  readonly opaque: boolean;
  /** What else of `redis` it names, such as `error_reply`. */
  readonly members: ReadonlySet<string>;
  /** Its plain strings, in capitals. Any of them may end up as the name of a command. */
  readonly strings: ReadonlySet<string>;
  /** It may change `KEYS` or `ARGV`. */
  readonly changesInput: boolean;
  /** It names `_G`, `load` or `loadstring`. */
  readonly reachesGlobals: boolean;
}

const setOf = (words: string) => new Set(words.split(' '));
const BEFORE_VALUE = setOf('and or not if elseif while until return in local function for');
const AFTER_RETURN = new Set([undefined, ...setOf('end else elseif until ;')]);
const OPENING = setOf('( [ {');
const CLOSING = setOf(') ] }');

const isWord = (text = '') => /^\w/.test(text);
const isLiteral = (text = '') => /^(?:\d|['"]|(?:true|false|nil)$)/.test(text);
const plainString = (text = '') => /^(['"])([a-z][\w.-]*)\1$/i.exec(text)?.[2]!.toUpperCase();

/** A script's tokens, and questions about the one at an index. */
class Words {
  constructor(readonly all: readonly string[]) {}

  /** The places where a name is not a field's. */
  usesOf(...names: string[]): number[] {
    const { all } = this;
    const isUse = (i: number) =>
      names.includes(all[i]!) && all[i - 1] !== '.' && all[i - 1] !== ':';
    return Array.from(all.keys()).filter(isUse);
  }

  /** The place after the bracket that closes the one at `i`. */
  pastBrackets(i: number): number {
    let depth = 0;
    do depth += Number(OPENING.has(this.all[i]!)) - Number(CLOSING.has(this.all[i]!));
    while (++i < this.all.length && depth > 0);
    return i;
  }

  /** Two values never stand side by side, so a name that follows one starts a statement. */
  startsStatement(i: number): boolean {
    const before = this.all[i - 1] ?? ';';
    return /^(?:[\w'";)\]}]|\[=*\[|\.\d|\.\.\.)/.test(before) && !BEFORE_VALUE.has(before);
  }

  /** Whether what starts at `i` may be in the list to the left of an `=`. */
  isAssigned(i: number): boolean {
    const { all } = this;
    // No list of targets is this long, and the limit keeps a long list of values from costing more.
    for (let left = 200, at = i + 1; left > 0; left--) {
      if (OPENING.has(all[at]!)) at = this.pastBrackets(at);
      else if (all[at] === '.' || all[at] === ':') at += 2;
      else if (all[at] === ',') at += isWord(all[at + 1]) ? 2 : 1;
      else if (/^(?:['"]|\[=*\[)/.test(all[at] ?? '')) at++;
      else return all[at] === '=';
    }
    return true;
  }

  /** Whether the script ends at `i`, or returns nothing or a literal there. */
  endsPlainly(i: number): boolean {
    const { all } = this;
    if (all[i] === ';') i++;
    if (all[i] !== 'return') return i === all.length;
    return AFTER_RETURN.has(all[isLiteral(all[i + 1]) ? i + 2 : i + 1]);
  }

  /** For each place, whether it is inside a function. */
  inFunctions(): boolean[] {
    const outer: boolean[] = [];
    let inside = false;
    return this.all.map((word) => {
      if (OPENS_BLOCK.has(word)) outer.push(inside);
      return (inside = CLOSES_BLOCK.has(word) ? outer.pop()! : inside || word === 'function');
    });
  }

  /** For each place, whether it is among a table's fields, where a `;` ends no statement. */
  inTables(): boolean[] {
    const open: string[] = [];
    return this.all.map((word) => {
      if (word === '{' || OPENS_BLOCK.has(word)) open.push(word);
      else if (word === '}' || CLOSES_BLOCK.has(word)) open.pop();
      return open.at(-1) === '{';
    });
  }

  /** The calls of a local that is declared as the three tokens at `i`, if it is only ever called. */
  callsOfAlias(i: number): number[] | undefined {
    const { all } = this;
    const next = all[i + 3];
    const isAlone = next === ';' || (isWord(next) && next !== 'and' && next !== 'or');
    if (all[i - 3] !== 'local' || all[i - 1] !== '=' || !isAlone) return undefined;
    const uses = this.usesOf(all[i - 2]!).filter((at) => at !== i - 2);
    const isCall = (at: number) => at > i && all[at + 1] === '(' && all[at - 1] !== 'function';
    return uses.every(isCall) ? uses : undefined;
  }
}

/** Reads a script's text. Where that leaves a doubt, the outline claims less. */
export function outlineOf(source: string): Outline {
  const tokens = tokensOf(source);
  const words = new Words(tokens.map(({ text }) => text));
  const { all } = words;
  const inFunction = words.inFunctions();
  const inTable = words.inTables();

  /** The callee's tokens are those from `first` to `last`. */
  const siteAt = (first: number, last: number, catches: boolean): CallSite => {
    const end = words.pastBrackets(last + 1);
    const returned = all[first - 1] === 'return';
    const unread = words.startsStatement(first) && !inTable[first];
    const ends = returned ? AFTER_RETURN.has(all[end]) : unread && words.endsPlainly(end);
    const isWhole = all[last + 3] === ',' || all[last + 3] === ')';
    return {
      from: tokens[first]!.at,
      to: tokens[last]!.at + all[last]!.length,
      command: isWhole ? plainString(all[last + 2]) : undefined,
      catches,
      returned,
      unread,
      final: ends && !catches && !inFunction[first],
    };
  };

  const reachesGlobals =
    words.usesOf('_G', 'loadstring').length > 0 ||
    words.usesOf('load').some((i) => all[i + 1] === '(');
  let opaque = reachesGlobals || words.usesOf('getfenv', 'setfenv').length > 0;
  const sites: CallSite[] = [];
  const members = new Set<string>();
  for (const i of words.usesOf('redis', 'server')) {
    const member = all[i + 2]!;
    const catches = member === 'pcall';
    const isDefined =
      all[i - 1] === 'function' || (words.startsStatement(i) && words.isAssigned(i));
    if (all[i + 1] !== '.' || !/^[a-z]\w*$/i.test(member) || isDefined) opaque = true;
    else if (member !== 'call' && !catches) members.add(member);
    else if (all[i + 3] === '(') sites.push(siteAt(i, i + 2, catches));
    else {
      const calls = words.callsOfAlias(i);
      opaque ||= !calls;
      for (const at of calls ?? []) sites.push(siteAt(at, at, catches));
    }
  }

  const onlyReads = (i: number) =>
    all[i + 1] === '['
      ? !words.isAssigned(i)
      : all[i - 1] === '#' || (all[i - 1] === '(' && ['unpack', 'ipairs'].includes(all[i - 2]!));
  return {
    sites: sites.toSorted((a, b) => a.from - b.from),
    opaque,
    members,
    strings: new Set(all.flatMap((word) => plainString(word) ?? [])),
    changesInput: reachesGlobals || !words.usesOf('KEYS', 'ARGV').every(onlyReads),
    reachesGlobals,
  };
}
