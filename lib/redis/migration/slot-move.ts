import { RedisRefusedError } from '../../common/errors.js';
import type { Lua } from '../batch/batch-script.js';
import type { ConnectionGroup } from '../connection/connection-group.js';
import type { Connection } from '../connection/connection.js';
import { isReplyError } from '../connection/replies.js';
import type { RequestQueue } from '../connection/request-queue.js';
import type { Request } from '../connection/request.js';
import { now } from '../timers.js';
import type { RedisKey } from '../user-keys.js';
import { reportCalledOff } from './called-off.js';
import { destinationOf, migrate } from './migrate.js';
import { isResting, migrateUnanswered } from './timeouts.js';

/** Requests behind the first share its `MIGRATE`, up to this many keys. */
const KEYS_PER_STEP = 1000;
/** `MIGRATE` to a frozen node blocks the owner, so the target must have answered this recently. */
const HEARD_MS = 250;
const OWN_STEP = { repeatable: true, uncapped: true };
const DENIED = /NOPERM|NOAUTH|WRONGPASS|unknown command/;

const idOf = (key: RedisKey) => (typeof key === 'string' ? key : `\0${key.toString('latin1')}`);

/** Keys that the slot's owner has just said it has not got, and the node to which it is moving. */
interface Clearance {
  readonly address: string;
  readonly keys: ReadonlyMap<string, RedisKey>;
}

/**
 * Keeps a queue going while its Cluster slot is migrated. The slot's keys are then on two nodes, and
 * neither runs a script that needs some of each, or one that does not exist yet. So each request's
 * keys are sent ahead to the target, and it runs there. That is safe because the owner creates no key
 * in a slot that is leaving: what it has not got now, only the target can have.
 */
export class SlotMove {
  /** Never kept for a later turn, by when the move may have been called off. */
  private clearance: Clearance | undefined;
  private busy = false;
  /** The node that has sent keys ahead. */
  private source: string | undefined;
  private readonly scripts = new Set<Lua>();

  constructor(
    private readonly group: ConnectionGroup,
    private readonly queue: RequestQueue,
  ) {}

  /** Where requests that follow their keys go at this moment, if not to the slot's owner. */
  get address(): string | undefined {
    return this.clearance?.address;
  }

  /** Whether a request can be sent to `address`. If not, the queue goes on when it can. */
  clears(request: Request, connection: Connection): boolean {
    const cleared = this.clearance?.keys;
    if (cleared && request.keysFor(connection).every((key) => cleared.has(idOf(key)))) return true;
    if (!this.busy) void this.step();
    return false;
  }

  /** True the first time. The source then goes along, as a `NOSCRIPT` would cost a whole step. */
  introduces(script: Lua): boolean {
    const first = !this.scripts.has(script);
    this.scripts.add(script);
    return first;
  }

  /** Logs an answer that shows that no move can be followed. */
  refused(answer: string): void {
    if (DENIED.test(answer)) this.group.deployment.outages.cannotMigrate(answer);
  }

  private async step(): Promise<void> {
    const { group, queue } = this;
    this.busy = true;
    this.clearance = await this.sendAhead().catch((error: unknown) => {
      if (error instanceof RedisRefusedError) this.refused(error.detail);
      return undefined;
    });
    this.busy = false;
    if (this.clearance) group.advance(queue);
    else {
      // The move is over, or cannot be followed. The owner's next answer tells which.
      queue.move = undefined;
      group.delay(queue);
    }
    this.clearance = undefined;
  }

  private async sendAhead(): Promise<Clearance | undefined> {
    const { group } = this;
    const { main, keys, topology } = group.deployment;
    const slot = this.queue.target as number;
    let pinged: string | undefined;
    /** Gives an address alone if that node has to show first that it is alive. */
    const attempt = async (owner: Connection) => {
      // Asked at the last moment, since MIGRATE would also take keys out of a slot that stays.
      const endpoint = await destinationOf(owner, keys.absentKeyIn(slot));
      if (!endpoint && owner.address === this.source) reportCalledOff(group.deployment, slot);
      const address = endpoint && topology.importer!(slot, endpoint);
      if (!address || isResting(group.deployment, slot)) return undefined;
      const target = group.connections.get(address);
      if (!target?.ready || (address !== pinged && now() - target.heardAt > HEARD_MS))
        return address;
      const wanted = this.wantedOn(target);
      const names = [...wanted.values()];
      const sentAt = now();
      try {
        if (names.length > 0) await migrate(owner, endpoint, names);
      } catch (error) {
        const refused =
          isReplyError(error as Error) && !(error as Error).message.startsWith('IOERR');
        if (!refused) migrateUnanswered(group.deployment, slot, names, sentAt);
        throw error;
      }
      this.source = owner.address;
      return { address, keys: wanted };
    };
    for (;;) {
      // The queue's own connection to the owner may be waiting for replicas.
      const outcome = await main.use(slot, attempt, OWN_STEP);
      if (typeof outcome !== 'string') return outcome;
      await group.use((pinged = outcome), ({ client }) => client.ping(), OWN_STEP);
    }
  }

  private wantedOn(target: Connection): Map<string, RedisKey> {
    const wanted = new Map<string, RedisKey>();
    let request = this.queue.next;
    while (request?.state === 'queued' && request.followsKeys && wanted.size < KEYS_PER_STEP) {
      for (const key of request.keysFor(target)) wanted.set(idOf(key), key);
      request = request.following;
    }
    return wanted;
  }
}
