import { detached } from '../../detached.js';
import { isCluster, reconnectDelay } from '../../redis/clients.js';
import type { Client } from '../../redis/clients.js';
import type { RedisGateway } from '../../redis/gateway.js';

/** After this many wake-ups in a row that no message announced, the subscriber is taken for dead. */
const MAX_MISSES = 3;

/** The app's one subscriber. It only makes waiters faster: they also check in by themselves. */
export class WakeUps {
  private client: Client | undefined;
  private ready = () => {};
  private misses = 0;

  constructor(
    private readonly gateway: RedisGateway,
    private readonly channel: string,
    private readonly woken: (token: string) => void,
  ) {}

  listen(ready: () => void): void {
    this.ready = ready;
    this.client ??= detached(() => this.subscribe());
  }

  missed(): void {
    const { client } = this;
    if (++this.misses < MAX_MISSES || !client) return;
    this.misses = 0;
    // A subscriber never writes, so it cannot tell that its connection has gone silent. And ioredis
    // may be stuck in a handshake, or have given up in a failover: only a new client cures all that.
    this.gateway.closeClient(client);
    this.client = detached(() => this.subscribe());
  }

  private subscribe(): Client {
    const client = this.gateway.openClient({
      retryStrategy: reconnectDelay,
      failoverDetector: true,
      autoResubscribe: false,
      enableAutoPipelining: false,
    });
    if (isCluster(client)) client.options.clusterRetryStrategy = reconnectDelay;
    // An ACL may deny the channel. Check-ins then do all the work.
    client.on('ready', () => void client.subscribe(this.channel).then(this.ready, () => {}));
    client.on('message', (_channel: string, tokens: string) => {
      this.misses = 0;
      for (const token of tokens.split(' ')) this.woken(token);
    });
    client.connect().catch(() => {});
    return client;
  }
}
