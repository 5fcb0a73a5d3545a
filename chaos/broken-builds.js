// Builds of the package with one safeguard removed, to show that the checker notices.
import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';

/** @import { OnLoadArgs, OnLoadResult, Plugin } from 'esbuild' */

/** @typedef {{ file: string, after: string, insert: string }} Patch */

/** A process never says which generation of the data it has seen, so no loss is noticed. */
const noPause = {
  file: 'lock/store/server.store.ts',
  after: 'stamp(connection: Connection, slot: number): string {',
  insert: 'return "0";',
};

/** @type {Record<string, Patch[]>} */
export const BROKEN_BUILDS = {
  // Each copy of a batch gets a new id, so it never finds its receipt.
  receipts: [
    {
      file: 'redis/batch/batch.ts',
      after: 'protected write(connection: Connection): void {',
      insert: 'if (this.id) this.id = this.group.deployment.receipts.nextId();',
    },
  ],
  // A batch may start until the moment at which its caller gives up, however long the queue.
  'reply-margin': [
    {
      file: 'redis/connection/request.ts',
      after: 'protected get startBy(): number {',
      insert: 'return this.giveUpAt;',
    },
    {
      file: 'redis/connection/connection.ts',
      after: 'admits(request: Request): boolean {',
      insert: 'return true;',
    },
    {
      file: 'redis/connection/send-window.ts',
      after: 'get maxWaitMs(): number {',
      insert: 'return 1e9;',
    },
  ],
  // The answer to SELECT is ignored, as ioredis ignores it.
  select: [
    {
      file: 'redis/connection/handshake.ts',
      after: 'const replies = Promise.all([',
      insert: 'true ? "OK" :',
    },
  ],
  // A holder is signalled only when Redis says that the lock is gone.
  'loss-deadline': [
    {
      file: 'lock/lease/lease.ts',
      after: 'const safePart = (lease: number) =>',
      insert: ' Infinity +',
    },
  ],
  // One acknowledgement is enough, however many replicas are in step.
  'every-replica': [
    {
      file: 'redis/replication/replica-set.ts',
      after: 'this.size = inStep.length',
      insert: ' && 1',
    },
  ],
  // A replica that leaves or falls silent is given up, and nobody is asked.
  arbiter: [
    {
      file: 'redis/replication/replica-set.ts',
      after: 'const verdict =',
      insert: " (await 'primary') ??",
    },
  ],
  // Calls wait for the end of their slot's migration.
  'send-ahead': [
    { file: 'redis/connection/request.ts', after: 'if (isMigration(code)', insert: ' && false' },
  ],
  pause: [noPause],
  // A renewal does not put the lock back on a Redlock server that lacks it. Nor does a pause.
  repair: [
    noPause,
    { file: 'lock/store/quorum.store.ts', after: 'const step = () => {', insert: 'return;' },
  ],
  // A lock's key has an expiry.
  'unevictable-locks': [
    {
      file: 'lock/store/server.store.ts',
      after: 'const slot = this.manager.keys.slotFor(operation.key);',
      insert: `setTimeout(() => {
        const key = this.manager.keys.keyIn(slot, 'lock:' + operation.key);
        this.group.ask(slot, (client) => client.pexpire(key, 60000)).catch(() => {});
      }, 5);`,
    },
  ],
  // So have receipts and the records of runOnce.
  'unevictable-records': [
    { file: 'redis/records.ts', after: 'maxmemory !== 0 &&', insert: ' false &&' },
  ],
  // A release that fails is not sent again.
  orphans: [
    { file: 'lock/waiting/orphans.ts', after: 'private plan(): void {', insert: 'return;' },
  ],
  // An abandoned run is run again, though its caller has not allowed that.
  abandoned: [
    {
      file: 'once/once.options.ts',
      after: "rerun = choice === 'rerun'",
      insert: ' || true',
    },
  ],
  // A shutdown rejects waiters at once.
  grace: [
    {
      file: 'lock/lock.lifecycle.ts',
      after: 'const { runtime } = this.locker;',
      insert: 'for (const one of runtime.acquisitions.items()) one.cancel(new ShutdownError());',
    },
  ],
};

/**
 * An esbuild plugin that makes the named changes, and fails the build if it cannot.
 * @param {string} name
 * @returns {Plugin}
 */
export function breaking(name) {
  const unapplied = new Set(BROKEN_BUILDS[name]);
  /** @param {Patch} patch */
  const pathOf = ({ file }) => fileURLToPath(new URL(`../lib/${file}`, import.meta.url));
  /** @type {(module: OnLoadArgs) => OnLoadResult | undefined} */
  const load = ({ path }) => {
    const patch = BROKEN_BUILDS[name].find((one) => pathOf(one) === path);
    if (!patch) return undefined;
    const parts = readFileSync(path, 'utf8').split(patch.after);
    if (parts.length === 2) unapplied.delete(patch);
    return { contents: parts.join(patch.after + patch.insert), loader: 'ts' };
  };
  /** @param {Patch} patch */
  const errorOf = ({ after, file }) => ({
    text: `The "${name}" patch needs "${after}" once in lib/${file}.`,
  });
  return {
    name,
    setup(build) {
      build.onLoad({ filter: /\.ts$/ }, load);
      build.onEnd(() => ({ errors: Array.from(unapplied, errorOf) }));
    },
  };
}
