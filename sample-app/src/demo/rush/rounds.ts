import { randomUUID } from 'node:crypto';
import { GoneException, Injectable } from '@nestjs/common';
import { Redis } from 'ioredis';
import { InjectRedis, key } from 'nestjs-interlock';

const KEEP_SECONDS = 120;

export const roundKey = (round: string): string => key`rush:{${round}}`;
export const soldOut = () => new GoneException('Sold out');

/** A round is a throw-away stock for one crowd: a hash of `stock` and `sold`. */
@Injectable()
export class Rounds {
  constructor(@InjectRedis() private readonly redis: Redis) {}

  async open(stock: number): Promise<string> {
    const round = randomUUID();
    const hash = roundKey(round);
    await this.redis.multi().hset(hash, { stock }).expire(hash, KEEP_SECONDS).exec();
    return round;
  }

  async sold(round: string): Promise<number> {
    return Number(await this.redis.hget(roundKey(round), 'sold'));
  }

  /** Reads, checks, then writes. Only correct while nobody else does the same. */
  async readThenWrite(round: string): Promise<void> {
    const hash = roundKey(round);
    const stock = Number(await this.redis.hget(hash, 'stock'));
    if (stock < 1) throw soldOut();
    await this.redis
      .multi()
      .hset(hash, { stock: stock - 1 })
      .hincrby(hash, 'sold', 1)
      .exec();
  }
}
