import { BATCH_BUDGET_MS } from '../../redis/connection/send-window.js';
import { GLOBALS_LUA, HANDLERS_LUA, SCRIPT_LUA, STATE_LUA } from '../lua.generated.js';
import { HANDLER_PARTS_LUA } from './commands.js';
import { linker } from './link.js';
import { outlineOf } from './outline.js';
import type { CallSite } from './outline.js';
import { Routes } from './routes.js';

export interface CompileSettings {
  rollback: boolean;
  /** Its calls are those of `runOnce`. */
  once: boolean;
  slowMs: number;
  debug: boolean;
  /** The connection's database, to which a script that uses `SELECT` is brought back. */
  db: number;
}

export interface Compiled {
  /** Runs a batch of calls. Each line of the user's text keeps its number. */
  readonly text: string;
  /** It changes nothing, so a batch may run twice. */
  readonly onlyReads: boolean;
  /** It may set keys aside for a rollback (see `lua/undo/whole-keys.lua`). */
  readonly parksKeys: boolean;
}

export const lineCount = (source: string): number => source.trimEnd().split('\n').length;

const linkScript = linker([STATE_LUA, HANDLER_PARTS_LUA, SCRIPT_LUA].join('\n'));
const linkAllHandlers = linker(HANDLERS_LUA);

/** Sends each call that can go straight to its handler there. */
function routed(body: string, sites: readonly CallSite[], { memberAt }: Routes): string {
  let [text, at] = ['', 0];
  for (const site of sites) {
    const callee = body.slice(site.from, site.to);
    const member = memberAt.get(site);
    // A tail call would take the script's line off the stack. `nil or` changes nothing else.
    text += body.slice(at, site.from) + (site.returned && !site.catches ? 'nil or ' : '');
    text += member ? `redis${callee.replace(/[^\n]/g, '')}['${member}']` : callee;
    at = site.to;
  }
  return text + body.slice(at);
}

/** Puts a user's script into `lua/script.lua`, with only those parts that it can need. */
export function compile(source: string, options: CompileSettings): Compiled {
  const { rollback, once, slowMs, debug, db } = options;
  const shebang = /^#!.*\n?/.exec(source)?.[0] ?? '';
  const body = source.slice(shebang.length);
  // The frame may have to write, so the sandbox enforces `no-writes`, which implies allow-oom.
  const hoisted = shebang.replace(/\bno-writes\b/, 'allow-oom');
  const readOnly = hoisted !== shebang;
  const outline = outlineOf(body);
  const routes = new Routes(outline, { rollback, readOnly, debug, once });
  const { dynamic } = routes;
  const settings = {
    LINES: lineCount(source),
    SLOW_MS: slowMs < Infinity && slowMs,
    BUDGET_MS: BATCH_BUDGET_MS,
    DEBUG: debug,
    HOME_DB: db,
    ONCE: once,
    READ_ONLY: readOnly,
    CHECKED: rollback || readOnly,
    REUSES_INPUT: !once && !outline.changesInput,
    DYNAMIC: dynamic,
    UNDOES: routes.undoes,
    TRIMS: routes.trims,
    ENDS_IN_WRITE: routes.endsInWrite,
    MEMBERS: routes.members,
    NAMED_HANDLERS: dynamic && routes.named,
    UNCHECKED: dynamic && `'${routes.unchecked}'`,
  };
  // This copy of the handlers is not linked with the rest: a function may have only 60 upvalues.
  const runner = linkScript(settings).replace(
    /\bALL_HANDLERS$/m,
    () => `(function() local handlers = {}\n${linkAllHandlers(settings)}\nreturn handlers end)()`,
  );
  // A function with `...` that does not use it builds a table on each call.
  const parameters = `KEYS, ARGV, redis, server${body.includes('...') ? ', ...' : ''}`;
  const globals = outline.reachesGlobals ? `${GLOBALS_LUA.replaceAll('\n', ' ')};` : '';
  const head = `${hoisted}local body = (function(${parameters}) ${globals}`;
  return {
    text: `${head}${routed(body, outline.sites, routes)}\nend)\n${runner}`,
    onlyReads: routes.onlyReads && !once,
    parksKeys: routes.undoes && runner.includes('function park('),
  };
}
