import { HANDLERS, MESSAGES, READS } from './commands.js';
import type { CallSite, Outline } from './outline.js';

/** The Lua name of `redis.call` itself. */
const RAW = 'raw';

const COUNTERS = ['INCR', 'INCRBY', 'DECR', 'DECRBY'];

interface Mode {
  readonly rollback: boolean;
  /** Writes are refused. */
  readonly readOnly: boolean;
  readonly debug: boolean;
  readonly once: boolean;
}

const tableOf = (entries: Iterable<readonly [string, string]>) =>
  `{ ${Array.from(entries, ([name, value]) => `['${name}'] = ${value}`).join(', ')} }`;

/**
 * Picks the handler for each command of one script. A call that names its command goes straight to
 * its handler. Any other goes through a `redis.call` that looks one up (see `lua/call/sandbox.lua`).
 */
export class Routes {
  /** It needs that `redis.call`, and all else that a script can ask of `redis`. */
  readonly dynamic: boolean;
  /** A trim may be left for the end of a call. */
  readonly trims: boolean;
  /** Some write notes its inverse. */
  readonly undoes: boolean;
  /** Some write does not, since nothing can fail after it. */
  readonly endsInWrite: boolean;
  /** Whatever its input, it changes nothing and sends no message. */
  readonly onlyReads: boolean;
  /** For each site that goes straight to a handler, the member of `redis` that it calls. */
  readonly memberAt = new Map<CallSite, string>();
  private readonly handlers = new Map<string, string>();
  private readonly counts: boolean;

  constructor(
    private readonly outline: Outline,
    private readonly mode: Mode,
  ) {
    const { sites, opaque, members } = outline;
    const direct = sites.filter(
      ({ command, catches }) => !opaque && !catches && command && command !== 'SELECT',
    );
    const session = ['setresp', 'set_repl', ...(mode.debug ? ['log'] : [])];
    this.dynamic = opaque || direct.length < sites.length || session.some((m) => members.has(m));
    const rollsBack = mode.rollback && !mode.readOnly;
    const names = (commands: string[], among: readonly CallSite[]) =>
      among.some(({ command }) => commands.includes(command!));
    // Under runOnce no write is the last: the record comes after it.
    const earlier = direct.filter(({ final }) => !final || mode.once);
    this.trims = rollsBack && (this.dynamic || names(['XADD', 'XTRIM'], earlier));
    this.counts = names(COUNTERS, this.trims ? sites : earlier);

    // A record or a trim comes after the script, and can fail. COPY's handler refuses some.
    const isLast = ({ final, command }: CallSite) =>
      final &&
      rollsBack &&
      !this.trims &&
      !mode.once &&
      HANDLERS.has(command!) &&
      command !== 'COPY';
    for (const site of direct) {
      const command = site.command === 'XTRIM' && site.unread ? 'XTRIM_UNREAD' : site.command!;
      const handler = isLast(site) ? RAW : this.handlerOf(site.command!, command);
      const member = handler === RAW ? 'RAW' : command;
      this.memberAt.set(site, member);
      this.handlers.set(member, handler);
    }
    this.undoes = rollsBack && (this.dynamic || [...this.handlers.values()].some((h) => h !== RAW));
    this.endsInWrite = direct.some((site) => isLast(site) && !READS.has(site.command!));
    const isRead = (command: string) =>
      mode.readOnly ? !MESSAGES.has(command) : READS.has(command);
    this.onlyReads = !opaque && sites.every(({ command }) => command && isRead(command));
  }

  /** The sandbox, as a Lua table. One that is `dynamic` finds Redis's own members by itself. */
  get members(): string {
    const own = this.dynamic ? [] : [...this.outline.members];
    return tableOf([...own.map((name) => [name, `redis.${name}`] as const), ...this.handlers]);
  }

  /** The other handlers that `redis.call` is likely to need, as a Lua table. */
  get named(): string {
    const { sites, strings } = this.outline;
    const called = new Set(sites.map(({ command }) => command));
    const likely = [...strings].filter(
      (name) => (HANDLERS.has(name) || called.has(name)) && name !== 'SELECT',
    );
    const entries = likely.map((name) => [name, this.handlerOf(name)] as const);
    return tableOf(entries.filter(([name, own]) => own !== RAW && !this.handlers.has(name)));
  }

  /** The commands that need no handler, each between two spaces. */
  get unchecked(): string {
    const commands = [...READS, ...MESSAGES].filter((name) => this.handlerOf(name) === RAW);
    return ` ${commands.join(' ')} `;
  }

  private handlerOf(command: string, variant = command): string {
    const { rollback, readOnly } = this.mode;
    if ((!rollback && !readOnly) || MESSAGES.has(command)) return RAW;
    if (READS.has(command)) {
      // A counter is spared a question if its key has just been read, and a stream must look trimmed.
      const watched = command === 'GET' ? this.counts && !readOnly : this.trims;
      return (watched && HANDLERS.get(command)) || RAW;
    }
    return (!readOnly && HANDLERS.get(variant)) || `otherCommand('${command}')`;
  }
}
