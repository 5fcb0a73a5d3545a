import type { Cluster, Redis } from 'ioredis';
import { detached } from '../detached.js';
import { copyOf, managedOptions, reconnectDelay } from './clients.js';
import { isAuthError } from './replies.js';

/** Says which server owns a slot. Servers are known by an address, which is only an id. */
export interface Topology {
  /** Why the servers are not known, if they are not. */
  readonly lastError: Error | undefined;
  addressOf(slot: number): string | undefined;
  primaries(): ReadonlySet<string>;
  /** A client with the settings for that server. */
  templateFor(address: string): Redis | undefined;
  /** Looks the owners up again, soon. */
  refresh(): void;
  close(): void;
}

/** One server, or the one primary that Sentinel names. */
export function singleServer(template: Redis): Topology {
  const primaries = new Set(['primary']);
  return {
    lastError: undefined,
    addressOf: () => 'primary',
    primaries: () => primaries,
    templateFor: () => template,
    refresh() {},
    close() {},
  };
}

const REFRESH_GAP_MS = 100;

/**
 * ioredis keeps the slot map. Requests do not go through its Cluster client, which resends after a
 * lost connection and does not say which server, with which clock, will get a command.
 */
export class ClusterTopology implements Topology {
  lastError: Error | undefined;
  private readonly cluster: Cluster;
  private known: ReadonlySet<string> = new Set();
  private timer: NodeJS.Timeout | undefined;
  private closed = false;

  constructor(template: Cluster, timeoutMs: number, changed: () => void) {
    const { connectTimeout, disconnectTimeout } = managedOptions(timeoutMs);
    this.cluster = copyOf(template, { connectTimeout, disconnectTimeout });
    Object.assign(this.cluster.options, {
      clusterRetryStrategy: reconnectDelay,
      enableReadyCheck: false,
    });
    const failed = (error: Error) => {
      if (!this.lastError || !isAuthError(this.lastError)) this.lastError = error;
    };
    this.cluster.on('node error', failed).on('error', (error: Error) => {
      failed(error);
      changed();
    });
    this.cluster.on('refresh', () => {
      this.lastError = undefined;
      this.known = new Set(this.cluster.slots.flatMap((owners) => owners.slice(0, 1)));
      changed();
    });
  }

  addressOf(slot: number): string | undefined {
    return this.cluster.slots[slot]?.[0];
  }

  primaries(): ReadonlySet<string> {
    return this.known;
  }

  templateFor(address: string): Redis | undefined {
    return this.cluster
      .nodes()
      .find(({ options }) => `${options.host}:${options.port}` === address);
  }

  refresh(): void {
    if (this.timer || this.closed) return;
    detached(() => {
      if (this.cluster.status === 'wait') return void this.cluster.connect().catch(() => {});
      this.timer = setTimeout(() => {
        this.timer = undefined;
        if (this.cluster.status === 'ready') this.cluster.refreshSlotsCache();
      }, REFRESH_GAP_MS);
    });
  }

  close(): void {
    this.closed = true;
    clearTimeout(this.timer);
    this.cluster.disconnect();
  }
}
