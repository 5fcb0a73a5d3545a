import { Logger } from '@nestjs/common';
import type { ConnectionManager } from '../../redis/connection-manager.js';
import type { ConnectionGroup } from '../../redis/connection/connection-group.js';
import { isReplyError } from '../../redis/connection/replies.js';
import type { StoreListener } from './lock.store.js';

/** After this many wake-ups in a row that no message announced, messages are not relied on. */
const MAX_MISSES = 3;
/** If as many are missed again on a new connection, they are not being sent. */
const HOPELESS_MISSES = 30;

/** The app's one subscriber. It only makes things faster: waiters and holders also ask by themselves. */
export class WakeUps {
  private readonly group: ConnectionGroup;
  private misses = 0;
  private refused = false;
  private warned = false;

  constructor(
    private readonly manager: ConnectionManager,
    private readonly channel: string,
    listener: StoreListener,
  ) {
    const heard = (_channel: string, message: string) => {
      this.misses = 0;
      // Redis only wants to know whether anyone listens.
      if (message === '') return;
      const words = message.split(' ');
      const revoked = words.filter((word) => word[0] === '!').map((word) => word.slice(1));
      if (revoked.length > 0) listener.revoked(new Set(revoked));
      for (const word of words) {
        if (word[0] === '!') continue;
        const [token, fence] = word.split(':');
        listener.woken(token!, fence ? Number(fence) : undefined);
      }
    };
    this.group = manager.openGroup({ autoResubscribe: false });
    this.group.onReady(({ client }) => {
      client.off('message', heard).on('message', heard);
      client.subscribe(channel).then(
        () => {
          this.refused = false;
          listener.recheck();
        },
        (error: Error) => {
          if (!isReplyError(error)) return;
          this.refused = true;
          this.warn(`Redis refused to subscribe (${error.message})`);
        },
      );
    });
  }

  /** Messages do not arrive, so waiters have to ask often. */
  get deaf(): boolean {
    return this.refused || this.misses >= MAX_MISSES || !this.connected;
  }

  private get connected(): boolean {
    for (const { ready } of this.group.connections.values()) if (ready) return true;
    return false;
  }

  /**
   * Called again and again while locks are in use. On Cluster every node hears every message, so a
   * subscriber whose node is not there moves to one that `locks` can reach.
   */
  listen(locks: ConnectionGroup): void {
    if (this.connected) return;
    const { keys, topology } = this.manager;
    const { connections } = this.group;
    // Starting from the channel's own slot spreads the apps over the nodes.
    const slots = [keys.slotFor(this.channel), ...keys.slots];
    const reachable = (slot: number) => locks.connections.get(topology.addressOf(slot)!)?.ready;
    const slot = slots.find(reachable) ?? slots[0]!;
    for (const [address, connection] of connections) {
      if (address !== topology.addressOf(slot) && connections.delete(address)) connection.close();
    }
    this.group.connectTo(slot);
  }

  /** The lock was reserved for a waiter that no message had told so. */
  missed(): void {
    if (this.refused) return;
    if (++this.misses === HOPELESS_MISSES) this.warn('No wake-up message arrives');
    if (this.misses !== MAX_MISSES && this.misses % HOPELESS_MISSES ** 2 !== 0) return;
    // A subscriber never writes, so it cannot tell that its connection has gone silent.
    for (const connection of this.group.connections.values()) {
      if (connection.ready) connection.reconnect(new Error('no message'));
    }
  }

  private warn(problem: string): void {
    if (this.warned) return;
    this.warned = true;
    new Logger('Interlock').warn(
      `${problem}, so those who wait for a lock poll for it, which is slower. Allow SUBSCRIBE and ` +
        `PUBLISH on the channels "${this.manager.keys.prefix}*".`,
    );
  }
}
