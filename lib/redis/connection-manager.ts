import type { RedisOptions } from 'ioredis';
import { ConfigurationError, RedisUnavailableError } from '../common/errors.js';
import type { InterlockEvents } from '../common/events.js';
import { WaitQueue } from '../common/wait-queue.js';
import { openAppClient } from './app-client.js';
import { checked, CredentialsError } from './connection/credentials.js';
import type { CredentialsProvider, RedisCredentials } from './connection/credentials.js';
import { clearTimeout, now, setTimeout, shared } from './timers.js';
import { isCluster, redisOptionsOf } from './connection/clients.js';
import type { Client } from './connection/clients.js';
import { ClusterTopology } from './topology/cluster-topology.js';
import { KeySpace } from './key-space.js';
import { ConnectionGroup } from './connection/connection-group.js';
import { awaitsReply, checkIoredis, withoutReadyCheck } from './internals.js';
import type { Connection } from './connection/connection.js';
import { Outages } from './connection/outages.js';
import type { Lua } from './batch/batch-script.js';
import { Receipts } from './batch/receipts.js';
import { isAccessDenied, UnfitServerError } from './connection/replies.js';
import { probe } from './probe.js';
import { Records } from './records.js';
import { ReplicaSets } from './replication/replica-sets.js';
import { Spreader } from './spread/spreader.js';
import { singleServer } from './topology/topology.js';
import type { Topology } from './topology/topology.js';

export interface ConnectionSettings {
  prefix: string;
  timeoutMs: number;
  maxPending: number;
  credentials?: CredentialsProvider;
  eviction: 'refuse' | 'accept';
}

/** Fails the boot for an error that waiting does not end. */
function throwIfLasting(error: Error): void {
  if (error instanceof ConfigurationError) throw error;
  if (error instanceof UnfitServerError || (error instanceof CredentialsError && error.malformed)) {
    throw new ConfigurationError(error.message);
  }
  if (isAccessDenied(error)) {
    throw new ConfigurationError('Redis refused the credentials.', { detail: error.message });
  }
}

/** The connections to a Redis deployment, shared by every feature. */
export class ConnectionManager {
  readonly keys: KeySpace;
  readonly topology: Topology;
  readonly receipts: Receipts;
  readonly records: Records;
  readonly spreader: Spreader;
  readonly replicaSets: ReplicaSets;
  readonly outages: Outages;
  readonly timeoutMs: number;
  readonly eviction: ConnectionSettings['eviction'];
  /** The app's settings for each server. */
  readonly options: RedisOptions;
  readonly credentials: (() => Promise<RedisCredentials>) | undefined;
  /** For limits, and whatever else is short and never blocks its connection. */
  readonly main: ConnectionGroup;
  /** Operations that wait for Redis, on all groups. */
  pending = 0;
  /** The servers have been unknown for longer than the timeout. */
  lost = false;
  closed = false;
  private readonly groups = new Set<ConnectionGroup>();
  private readonly clients = new Set<Client>();
  private readonly others: ConnectionManager[] = [];
  /** Those who wait at boot for connections to come up. */
  private readonly booters = new WaitQueue();
  private readonly connecting = new Map<ConnectionGroup, Promise<Connection[]>>();
  private lostTimer: NodeJS.Timeout | undefined;
  private readonly closeListeners: (() => void)[] = [];

  constructor(
    private readonly template: Client,
    private readonly settings: ConnectionSettings,
    private readonly events: InterlockEvents,
  ) {
    checkIoredis(template);
    this.timeoutMs = settings.timeoutMs;
    const keyPrefix = String(template.options.keyPrefix ?? '');
    this.eviction = settings.eviction;
    this.options = redisOptionsOf(template);
    this.credentials =
      settings.credentials && checked(settings.credentials, Math.max(this.timeoutMs, 5000));
    this.keys = new KeySpace(keyPrefix, settings.prefix, isCluster(template), () => {
      for (const group of this.groups) group.dropSlots('its shards were not yet known');
      if (!this.keys.tagged) void this.spreader.start();
    });
    this.receipts = new Receipts(this.keys);
    this.replicaSets = new ReplicaSets(this);
    this.outages = new Outages(events);
    this.topology = isCluster(template)
      ? new ClusterTopology(template, this.timeoutMs, this.credentials, () =>
          this.topologyChanged(),
        )
      : singleServer(template);
    this.main = this.openGroup();
    this.records = new Records(this);
    this.spreader = new Spreader(this);
  }

  /** The error for one more call, if `count` of its kind fill the cap. */
  overflow(count = this.pending, kind = 'operations'): RedisUnavailableError | undefined {
    if (count < this.settings.maxPending) return undefined;
    const reason = `${count} ${kind} are already waiting for it (maxPending)`;
    return new RedisUnavailableError('not-run', reason);
  }

  /** Connections of their own, for work that blocks them (`WAIT`) or keeps state (`WATCH`). */
  openGroup(overrides?: RedisOptions): ConnectionGroup {
    const group = new ConnectionGroup(this, overrides);
    if (this.closed) group.close();
    else this.groups.add(group);
    return group;
  }

  /** An ordinary client with the user's settings, which is closed with the manager. */
  openClient(): Client {
    const client = openAppClient(this.template, this.timeoutMs, this.credentials);
    // ioredis's ready check needs INFO, and prints a warning or never ends without it.
    if (!isCluster(client))
      this.main.onReady(({ server }) => server.info || withoutReadyCheck(client));
    this.clients.add(client);
    return client;
  }

  /** The connections to another deployment, which close with these. It gets no `credentials`. */
  openDeployment(template: Client): ConnectionManager {
    const other = new ConnectionManager(
      template,
      { ...this.settings, credentials: undefined },
      this.events,
    );
    this.others.push(other);
    return other;
  }

  /** Loads a script on each of the group's servers, now and whenever one comes back. */
  preload(script: Lua, group = this.main): void {
    // If it fails, the first batch finds NOSCRIPT and brings the source.
    group.onReady(
      (connection) => void connection.client.script('LOAD', script.source).catch(() => {}),
    );
  }

  /**
   * Connects a group at boot, and gives the connections that came up. An unreachable server is no error;
   * refused credentials are, and so is a server on which the package cannot be right.
   */
  connect(group = this.main): Promise<Connection[]> {
    if (this.connecting.size === 0) this.records.sweeper.start();
    let connections = this.connecting.get(group);
    if (!connections)
      this.connecting.set(group, (connections = shared(() => this.connectOnce(group))));
    return connections;
  }

  /** Runs a step of the boot. If it fails, no connection is left to keep the process alive. */
  async booting(step: () => Promise<void> | void): Promise<void> {
    try {
      await step();
    } catch (error) {
      await this.close();
      throw error;
    }
  }

  /** Rejects, as a call would, unless every primary runs a script that writes. */
  ping(): Promise<void> {
    return probe(this);
  }

  onClose(listener: () => void): void {
    this.closeListeners.push(listener);
  }

  changed(): void {
    this.booters.wake();
  }

  /** Lets what is under way finish, for at most the timeout, and closes every connection. */
  async close(): Promise<void> {
    const others = this.others.map((other) => other.close());
    const deadline = now() + this.timeoutMs;
    const busy = () => this.pending > 0 || [...this.clients].some(awaitsReply);
    while (busy() && now() < deadline) await new Promise((resolve) => setTimeout(resolve, 2));
    this.closed = true;
    for (const listener of this.closeListeners.splice(0)) listener();
    clearTimeout(this.lostTimer);
    this.outages.clear();
    for (const group of this.groups) group.close();
    for (const client of this.clients) client.disconnect();
    this.topology.close();
    this.changed();
    await Promise.all(others);
  }

  private async connectOnce(group: ConnectionGroup): Promise<Connection[]> {
    this.topology.refresh();
    await this.until(() => {
      group.connect();
      if (group.connections.size === 0) return this.topology.lastError !== undefined;
      return [...group.connections.values()].every(({ ready, lastError }) => ready || lastError);
    });
    const connections = [...group.connections.values()];
    const errors = [this.topology, ...connections].map(({ lastError }) => lastError);
    for (const error of errors) if (error) throwIfLasting(error);
    if (connections.length === 0) this.topologyChanged();
    for (const connection of connections) if (!connection.ready) connection.reportOutage();
    if (this.keys.canSpread) await (group === this.main ? this.spreader.start() : this.connect());
    return connections.filter((connection) => connection.ready);
  }

  /** Waits until `condition` holds after some change, or for the timeout or the close. */
  private async until(condition: () => boolean): Promise<void> {
    const waiter = this.booters.join();
    const deadline = now() + this.timeoutMs;
    while (!this.closed && !condition() && now() < deadline) await waiter.sleep(deadline - now());
    waiter.leave();
  }

  private topologyChanged(): void {
    if (this.closed) return;
    if (this.topology.primaries().size > 0) {
      clearTimeout(this.lostTimer);
      this.lost = false;
      this.outages.ended(this.topology);
    } else {
      this.lostTimer ??= setTimeout(() => {
        this.lost = true;
        this.outages.began(this.topology, this.topology.lastError);
        for (const group of this.groups) group.topologyChanged();
      }, this.timeoutMs);
    }
    for (const group of this.groups) group.topologyChanged();
    this.changed();
  }
}
