import { LoopbackClient } from './loopback-client.js';
import type { Crowd, RushResult, Strategy } from './rush.schemas.js';

const AT_ONCE = 50;
const MAX_MS = 8000;

export interface RushPlan extends Crowd {
  strategy: Strategy;
  /** Where this app's instances listen. */
  ports: number[];
}

async function runRound(
  client: LoopbackClient,
  { strategy, buyers, stock }: RushPlan,
  deadline: number,
  onProgress?: (answered: number) => void,
): Promise<RushResult> {
  const { round } = await client.json<{ round: string }>('POST', '/demo/rounds', { stock });
  const waits: number[] = [];
  let sent = 0;
  let failed = 0;
  const buyInTurn = async () => {
    while (sent < buyers && performance.now() < deadline) {
      sent++;
      const sentAt = performance.now();
      const answer = await client
        .send('POST', `/demo/rounds/${round}/${strategy}`)
        .catch(() => undefined);
      if (answer?.status !== 201 && answer?.status !== 410) failed++;
      waits.push(performance.now() - sentAt);
      onProgress?.(waits.length);
    }
  };
  const startedAt = performance.now();
  await Promise.all(Array.from({ length: AT_ONCE }, buyInTurn));
  const seconds = (performance.now() - startedAt) / 1000;

  const { sold } = await client.json<{ sold: number }>('GET', `/demo/rounds/${round}`);
  const p99 = waits.sort((a, b) => a - b)[Math.ceil(sent * 0.99) - 1] ?? 0;
  return {
    strategy,
    buyers: sent,
    stock,
    sold,
    oversold: Math.max(0, sold - stock),
    failed,
    perSecond: Math.round((sent - failed) / seconds),
    p99Ms: Math.round(p99 * 10) / 10,
  };
}

/** Sends a crowd at a fresh stock through one strategy. No buyer sets out after 8 s. */
export async function rush(
  plan: RushPlan,
  onProgress?: (answered: number) => void,
): Promise<RushResult> {
  const client = new LoopbackClient(plan.ports);
  const startedAt = performance.now();
  try {
    // Uncounted: it opens the connections and warms up the code.
    const few = { buyers: Math.ceil(plan.buyers / 5), stock: Math.ceil(plan.stock / 5) };
    await runRound(client, { ...plan, ...few }, startedAt + MAX_MS / 8);
    return await runRound(client, plan, startedAt + MAX_MS, onProgress);
  } finally {
    client.close();
  }
}
