import { Controller, Param, Post, UseGuards } from '@nestjs/common';
import { ApiExcludeController } from '@nestjs/swagger';
import { AtomicScript, defineScript, Locked, TransactionService } from 'nestjs-interlock';
import { StandInAdminGuard } from '../../auth/stand-in-admin.guard.js';
import { luaFile } from '../../lua-file.js';
import { roundKey, Rounds, soldOut } from './rounds.js';

export const RUSH_STOCK_LOCK = 'rush-stock';

const takeOne = defineScript({
  name: 'take-one',
  file: luaFile('demo/take-one'),
  errors: { SOLD_OUT: soldOut },
});

/** DEMO ONLY: three ways to sell one item safely, with no limits in front of them. */
@ApiExcludeController()
@UseGuards(StandInAdminGuard)
@Controller('demo/rounds/:round')
export class ProtectedController {
  constructor(
    private readonly rounds: Rounds,
    private readonly transactions: TransactionService,
  ) {}

  @Post('watch')
  async watch(@Param('round') round: string): Promise<void> {
    const hash = roundKey(round);
    await this.transactions.watch([hash], async (redis, tx) => {
      const stock = Number(await redis.hget(hash, 'stock'));
      if (stock < 1) throw soldOut();
      tx.hset(hash, { stock: stock - 1 }).hincrby(hash, 'sold', 1);
    });
  }

  @Post('lock')
  @Locked(RUSH_STOCK_LOCK, { lease: '5s' })
  lock(@Param('round') round: string): Promise<void> {
    return this.rounds.readThenWrite(round);
  }

  @Post('script')
  @AtomicScript(takeOne, { keys: (round) => [roundKey(round)] })
  async script(@Param('round') _round: string): Promise<void> {}
}
