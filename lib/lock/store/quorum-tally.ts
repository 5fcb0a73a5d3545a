import { ConfigurationError, RedisUnavailableError } from '../../common/errors.js';
import { clearTimeout, setImmediate, setTimeout } from '../../redis/timers.js';
import { LockAction, LockOperation } from './lock.operation.js';
import type { LockResult } from './lock.operation.js';
import type { ServerStore } from './server.store.js';

/** Once a majority has answered without agreeing, the rest get this long to tip the balance. */
const STRAGGLER_MS = 50;

export interface Motion {
  readonly action: LockAction;
  readonly key: string;
  readonly token: string;
  readonly ms: number;
  readonly extra: number | string;
  readonly replicas: LockOperation['replicas'];
}

/** The same lock and token under another action. A spread of a `LockOperation` is many times slower. */
export function amend(
  { key, token, ms, replicas }: Motion,
  action: LockAction,
  extra: number,
): Motion {
  return { action, key, token, ms, extra, replicas };
}

export interface TallyOptions {
  isYes?: (result: LockResult) => boolean;
  /** Whether to wait for a server that can tip the balance, however slow it is. */
  patient?: boolean;
  /** Hears of every server, also after the verdict. There is no result if the server failed. */
  heard?: (server: ServerStore, result?: LockResult) => void;
}

export interface Tally {
  /** `'split'`: a majority answered, but the silent servers could have tipped it either way. */
  readonly verdict: 'yes' | 'no' | 'split';
  readonly answers: readonly LockResult[];
  /** The earliest moment at which a server that said yes was asked. */
  readonly sentAt: number;
}

export const isPositive = (result: LockResult): result is number =>
  typeof result === 'number' && result > 0;

export const majorityOf = (servers: readonly unknown[]) => Math.floor(servers.length / 2) + 1;

/** Puts one operation to every server, and decides without the slow ones. Rejects if most fail. */
export function poll(
  servers: readonly ServerStore[],
  { action, key, token, ms, extra, replicas }: Motion,
  { isYes = isPositive, patient, heard }: TallyOptions = {},
): Promise<Tally> {
  const size = servers.length;
  const majority = majorityOf(servers);
  const answers: LockResult[] = [];
  const errors: Error[] = [];
  const sent: LockOperation[] = [];
  let yes = 0;
  let sentAt = Infinity;
  let timer: NodeJS.Timeout | undefined;
  let closed = false;

  return new Promise((resolve, reject) => {
    const close = (verdict: Tally['verdict'] | Error) => {
      closed = true;
      clearTimeout(timer);
      // A release or a step back may follow at once, and a late vote would undo it.
      if (action === LockAction.contend) for (const operation of sent) operation.withdrawn = true;
      if (verdict instanceof Error) reject(verdict);
      else resolve({ verdict, answers, sentAt });
    };
    const count = () => {
      if (yes >= majority) close('yes');
      else if (answers.length - yes > size - majority) close('no');
      else if (errors.length > size - majority) {
        const misconfigured = errors.find((error) => error instanceof ConfigurationError);
        const reason = `${errors.length} of the ${size} servers in lock.quorum failed`;
        close(misconfigured ?? new RedisUnavailableError('unknown', reason, errors[0]));
      } else if (answers.length + errors.length === size) close('split');
      else if (answers.length >= majority && !patient) {
        timer ??= setTimeout(() => setImmediate(() => close('split')), STRAGGLER_MS);
      }
    };
    for (const server of servers) {
      const done = (result: LockResult, askedAt: number) => {
        heard?.(server, result);
        if (closed) return;
        answers.push(result);
        if (isYes(result)) {
          yes++;
          sentAt = Math.min(sentAt, askedAt);
        }
        count();
      };
      const failed = (error: Error) => {
        heard?.(server);
        if (closed) return;
        errors.push(error);
        count();
      };
      const operation = new LockOperation(action, key, token, ms, extra, replicas, done, failed);
      sent.push(operation);
      server.send(operation);
    }
  });
}

/** Sends an operation to these servers, and waits for none. */
export function broadcast(servers: readonly ServerStore[], motion: Motion): void {
  const { action, key, token, ms, extra } = motion;
  const ignore = () => {};
  for (const server of servers) {
    server.send(new LockOperation(action, key, token, ms, extra, 0, ignore, ignore));
  }
}
