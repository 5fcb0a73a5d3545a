import { Logger } from '@nestjs/common';
import type { ConnectionManager } from '../connection-manager.js';
import type { ConnectionGroup } from '../connection/connection-group.js';
import type { Connection } from '../connection/connection.js';
import { ClusterTopology } from '../topology/cluster-topology.js';
import type { Arbiter } from './arbiter.js';
import { ClusterArbiter } from './cluster-arbiter.js';
import { ReplicaSet } from './replica-set.js';
import { SentinelArbiter } from './sentinel-arbiter.js';
import { parseSurvey, probeSurvey } from './survey.js';
import type { Survey } from './survey.js';

const MAX_PATIENCE_MS = 2000;
const MIN_REACH_MS = 250;

/** The replicas of each primary. All connections share them, so a sick one is waited for once. */
export class ReplicaSets {
  /** Short enough for the write that met a sick replica to be confirmed within its timeout. */
  readonly patienceMs: number;
  private readonly sets = new Map<string, { runId: string | undefined; set: ReplicaSet }>();
  private arbiter: Arbiter | undefined;
  private probes: ConnectionGroup | undefined;
  private readonly probing = new Map<string, Promise<Survey>>();
  private warnedOfWait = false;

  constructor(private readonly manager: ConnectionManager) {
    this.patienceMs = Math.min(manager.timeoutMs * 0.4, MAX_PATIENCE_MS);
  }

  of(connection: Connection): ReplicaSet {
    const { address, server } = connection;
    const known = this.sets.get(address);
    if (known && known.runId === server.runId) return known.set;
    const arbiter = server.info ? (this.arbiter ??= this.arbiterFor(connection)) : undefined;
    const set = new ReplicaSet(arbiter, this.patienceMs);
    this.sets.set(address, { runId: server.runId, set });
    return set;
  }

  survey({ client, server, address }: Connection): Promise<Survey> {
    if (server.info) return client.info('replication').then(parseSurvey);
    let probe = this.probing.get(address);
    if (probe) return probe;
    this.probes ??= this.manager.openGroup();
    probe = this.probes.ask(address, probeSurvey).finally(() => this.probing.delete(address));
    this.probing.set(address, probe);
    return probe;
  }

  /** A write is going to a server that refuses `WAIT`. */
  cannotWait({ address }: Connection): void {
    if (this.warnedOfWait) return;
    this.warnedOfWait = true;
    new Logger('Interlock').warn(
      `Redis (${address}) does not allow WAIT, so nothing waits for replicas, and a failover can ` +
        'lose the last writes. If an ACL denies the command, add +wait.',
    );
  }

  /** Behind one endpoint there is nobody to ask. */
  private arbiterFor({ client }: Connection): Arbiter | undefined {
    const { manager } = this;
    const reachMs = Math.max(this.patienceMs / 2, MIN_REACH_MS);
    if (manager.topology instanceof ClusterTopology) return new ClusterArbiter(manager, reachMs);
    if (!client.options.sentinels) return undefined;
    const sentinels = new SentinelArbiter(reachMs);
    manager.onClose(() => sentinels.close());
    return sentinels;
  }
}
