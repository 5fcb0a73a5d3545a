import { slotsInRound } from '../../redis/background.js';
import type { ConnectionGroup } from '../../redis/connection/connection-group.js';
import type { Connection } from '../../redis/connection/connection.js';
import { childrenOf } from '../../redis/key-space.js';
import { now } from '../../redis/timers.js';
import type { Generation } from './lock.operation.js';

/** Less than this between two checks is drift, which a lease's margin covers. */
const MIN_STEP_MS = 100;
/** With this many, each of 128 slots has its turn within half a pause. */
const SLOTS_PER_TURN = 32;

/** The generation of a slot's data, and the server on which this process saw it. */
interface Sighting {
  readonly generation: string;
  readonly connection: Connection;
  readonly epoch: number;
  /** If the server's clock is further ahead of this process's than this, it has jumped. */
  maxOffset: number;
  readonly runId: string | undefined;
  /** Until then, a pause that began with the move to this server may last. */
  readonly movedUntil: number;
}

/**
 * A server that gives no real `run_id` may be another one after each reconnect. One whose clock has
 * jumped ahead counts as another too, since leases may seem to have ended there.
 */
export function isSameServer(last: Sighting, other: Connection): boolean {
  const { connection, epoch, runId } = last;
  if (other.serverTime(0) > last.maxOffset) return false;
  if (connection === other && epoch === other.epoch) return true;
  return runId?.length === 40 && runId === other.server.runId;
}

/**
 * Follows the generation of each slot's data, by which `lua/parts/generation.lua` tells that data
 * was lost. Its checks also find a connection that has died in silence, and a step of the
 * clock, in time for the pause.
 */
export class Generations {
  readonly seen = new Map<number, Sighting>();
  private readonly checks = new Map<number, Promise<void>>();
  private turns = 0;

  constructor(
    private readonly group: ConnectionGroup,
    /** Runs a batch in the slot, which starts a generation if one is due, and gives the current one. */
    private readonly read: (slot: number) => Promise<Generation>,
    private readonly changed: () => void,
  ) {
    // To a lock, the split of its slot is a move, perhaps to another server.
    group.deployment.keys.onSpread(() => {
      for (const [parent, last] of Array.from(this.seen))
        for (const slot of childrenOf(parent)) this.seen.set(slot, { ...last });
    });
  }

  /** Never rejects: a slot that cannot be reached is checked again later. */
  async checkAll(slots = this.group.deployment.keys.slots): Promise<void> {
    const { checks } = this;
    const start = (slot: number) => {
      const check = this.check(slot).catch(() => {});
      checks.set(slot, check);
      return check.then(() => checks.delete(slot));
    };
    await Promise.all(slots.map((slot) => checks.get(slot) ?? start(slot)));
  }

  /** Of many slots it takes an evenly spaced part in turn, so that each turn reaches every server. */
  checkSome(): void {
    const { slots } = this.group.deployment.keys;
    void this.checkAll(slotsInRound(slots, SLOTS_PER_TURN, this.turns++));
  }

  private async check(slot: number): Promise<void> {
    const last = this.seen.get(slot);
    const key = this.group.deployment.keys.keyIn(slot, 'generation');
    const look = async (connection: Connection) => {
      const { client, epoch } = connection;
      const sentAt = now();
      const [[stored], [seconds, micros]] = await Promise.all([client.mget(key), client.time()]);
      const serverMs = Number(seconds) * 1000 + Number(micros) / 1000;
      connection.started(serverMs, sentAt);
      const maxOffset = serverMs - sentAt + MIN_STEP_MS;
      const same = last && isSameServer(last, connection);
      if (same) last.maxOffset = maxOffset;
      if (same && stored?.split(' ')[0] === last.generation) return undefined;
      // A proxy may have kept the connection while its server was replaced.
      if (same) await connection.refreshServer();
      const { runId } = connection.server;
      return {
        connection,
        epoch,
        maxOffset,
        runId,
        moved: last && (!same || runId !== last.runId),
      };
    };
    const server = await this.group.use(slot, look, { repeatable: true, keys: [key] });
    if (!server) return;
    const [current, pauseMs] = await this.read(slot);
    const generation = String(current);
    const movedUntil = server.moved ? now() + pauseMs : 0;
    this.seen.set(slot, { ...server, generation, movedUntil });
    if (last && last.generation !== generation) this.changed();
  }
}
