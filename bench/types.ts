import type { Redis } from 'ioredis';
import type { Address } from '../test/support/fault-proxy.js';

export type Topology = 'single' | 'replicated' | 'distant' | 'cluster' | 'quorum';

export interface Servers {
  topology: Topology;
  addresses: Address[];
}

/** The work to time. Each call gets a number of its own. */
export type Operation = (i: number) => unknown;

export interface Load {
  /** How many call at once. 128 by default. */
  callers?: number;
  /** Over how many processes the callers are spread. 1 by default. */
  processes?: number;
}

export interface Contestant extends Load {
  name: string;
  /** Ours is compared with the fastest peer, or else with a baseline. A reference is only shown. */
  role: 'ours' | 'peer' | 'baseline' | 'reference';
  /** Runs in a process of its own. Gives the operation, or for an HTTP row the port to load. */
  start(servers: Servers): Promise<Operation | number>;
}

/** One piece of work, and the implementations that are timed on it. */
export interface Row extends Load {
  id: string;
  title: string;
  contestants: Contestant[];
  /** Set on a row that repeats another under other conditions, and names its table in the docs. */
  variant?: string;
  /** The counts of callers to run with, in place of `callers`. */
  curve?: number[];
  /** The major version of Node for the contestants. By default the one that runs the benchmark. */
  node?: number;
  topology?: Topology;
  /** A factor on the length of a round. */
  lengthen?: number;
  /** Without it, Redis is emptied before each round. */
  keepsData?: boolean;
  beforeAll?(client: Redis): Promise<unknown>;
  beforeRound?(client: Redis): Promise<unknown>;
}

export interface Round {
  callers: number;
  ms: number;
  /** Ends the round early, after this many calls. */
  calls?: number;
}

/** What one process measured in a round. */
export interface Measurement {
  count: number;
  seconds: number;
  longestMs: number;
  p99Ms: number;
  peakMiB: number;
  cpuSeconds: number;
}

export interface Figures {
  perSecond: number;
  p99Ms: number;
  longestMs: number;
  peakMiB: number;
  /** The app's CPU time for each operation. */
  nodeMicros: number;
  /** Redis's CPU time for each operation. */
  redisMicros: number;
  /** Scripts that Redis ran for each operation. */
  scriptCalls: number;
  /** What Redis sent to its replica for each operation. */
  replicaBytes: number;
}

export type Result = Pick<Contestant, 'name' | 'role'> & Figures;

/** A row's results with one count of callers. */
export interface Outcome {
  callers: number;
  results: Result[];
}
