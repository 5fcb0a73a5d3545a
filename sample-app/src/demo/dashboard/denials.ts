import type { IncomingMessage, ServerResponse } from 'node:http';
import { Injectable } from '@nestjs/common';
import type { NestMiddleware } from '@nestjs/common';
import { Redis } from 'ioredis';
import { InjectRedis } from 'nestjs-interlock';

const KEY = 'demo:denials';
const COUNTED = [409, 410, 429];

/** Counts refused purchases by status, in Redis, so the page shows those of every instance. */
@Injectable()
export class Denials implements NestMiddleware {
  constructor(@InjectRedis() private readonly redis: Redis) {}

  use(_request: IncomingMessage, response: ServerResponse, next: () => void): void {
    response.once('finish', () => {
      if (!COUNTED.includes(response.statusCode)) return;
      // A count that is lost in an outage only makes the page show less.
      this.redis.hincrby(KEY, String(response.statusCode), 1).catch(() => {});
    });
    next();
  }

  async counts() {
    const counts = await this.redis.hgetall(KEY);
    const count = (status: number) => Number(counts[status] ?? 0);
    return { overCap: count(409), soldOut: count(410), rateLimited: count(429) };
  }
}
