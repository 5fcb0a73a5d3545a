import { RedisUnavailableError } from '../../common/errors.js';
import { QuorumDirectory } from './directory.js';
import { DO_NOT_QUEUE, LockAction } from './lock.operation.js';
import type { Inspection, LockOperation, LockResult } from './lock.operation.js';
import type { LockStore, StoreListener } from './lock.store.js';
import { QuorumElection } from './quorum-election.js';
import type { Vote } from './quorum-election.js';
import { broadcast, isPositive, majorityOf, poll } from './quorum-tally.js';
import type { Motion, Tally } from './quorum-tally.js';
import type { ServerStore } from './server.store.js';

const isHeld = (result: LockResult) => (result as Inspection)[0] > 0;

function voteOf({ verdict, sentAt }: Tally): Vote {
  if (verdict !== 'split') return [verdict === 'yes' ? 1 : 0, sentAt];
  throw new RedisUnavailableError('unknown', 'the servers in lock.quorum disagree');
}

/** Redlock: the same state machine on independent servers, of which a lock needs a majority. */
export class QuorumStore implements LockStore {
  readonly wakeUps: LockStore['wakeUps'];
  readonly directory: QuorumDirectory;
  private readonly election: QuorumElection;
  /** The renewal that may still repair a token's lock. A repair must never follow its release. */
  private readonly renewals = new Map<string, Motion>();

  constructor(private readonly servers: readonly ServerStore[]) {
    this.directory = new QuorumDirectory(servers.map(({ directory }) => directory));
    this.election = new QuorumElection(servers);
    this.wakeUps = {
      get deaf() {
        return servers.filter(({ wakeUps }) => wakeUps?.deaf).length >= majorityOf(servers);
      },
      missed: () => servers.forEach(({ wakeUps }) => wakeUps?.missed()),
    };
  }

  send(operation: LockOperation): void {
    this.decide(operation).then((vote) => operation.done(...vote), operation.fail);
  }

  attach(processId: string, listener: StoreListener): void {
    for (const server of this.servers) server.attach(processId, listener);
  }

  async open(): Promise<void> {
    await Promise.all(this.servers.map((server) => server.open()));
  }

  private decide(operation: LockOperation): Promise<Vote> {
    const { election } = this;
    switch (operation.action) {
      case LockAction.acquire:
        return operation.extra === DO_NOT_QUEUE
          ? election.try(operation)
          : election.queue(operation);
      case LockAction.adopt:
        return election.adopt(operation);
      case LockAction.release:
        return this.release(operation);
      case LockAction.inspect:
        return this.ask(operation, isHeld);
      case LockAction.forceRelease:
        return this.ask(operation, isPositive);
      default:
        return this.renew(operation).then(voteOf);
    }
  }

  /** Gives the answer of one of the majority. */
  private async ask(operation: Motion, isYes: (result: LockResult) => boolean): Promise<Vote> {
    const { verdict, answers } = await poll(this.servers, operation, { isYes });
    return [answers.find((answer) => isYes(answer) === (verdict !== 'no'))!, 0];
  }

  private release(operation: LockOperation): Promise<Vote> {
    this.renewals.delete(operation.token);
    // A waiter has a reservation on some servers and not on others, which is no disagreement.
    const waited = operation.linedUpAt !== undefined;
    return poll(this.servers, operation).then(waited ? () => [0, 0] : voteOf);
  }

  /** Once a majority has renewed the lock, each server that answers that it lacks it is given it. */
  private async renew(renewal: Motion): Promise<Tally> {
    const { servers, renewals } = this;
    const lacking: ServerStore[] = [];
    let held = false;
    // Every server's answer, and the verdict.
    let awaited = servers.length + 1;
    const step = () => {
      if (renewals.get(renewal.token) !== renewal) return;
      if (held) broadcast(lacking.splice(0), { ...renewal, action: LockAction.repair });
      if (--awaited === 0) renewals.delete(renewal.token);
    };
    const heard = (server: ServerStore, result?: LockResult) => {
      if (result === 0) lacking.push(server);
      step();
    };
    renewals.set(renewal.token, renewal);
    try {
      // To give up on a lock that is held is to lose it, so a slow server is waited for.
      const tally = await poll(servers, renewal, { patient: true, heard });
      held = tally.verdict === 'yes';
      return tally;
    } finally {
      step();
    }
  }
}
