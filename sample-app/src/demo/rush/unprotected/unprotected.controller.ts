import { Controller, Param, Post, UseGuards } from '@nestjs/common';
import { ApiExcludeController } from '@nestjs/swagger';
import { StandInAdminGuard } from '../../../auth/stand-in-admin.guard.js';
import { Rounds } from '../rounds.js';

/** BROKEN ON PURPOSE. Do not copy. Buyers who read the same stock all get the same item. */
@ApiExcludeController()
@UseGuards(StandInAdminGuard)
@Controller('demo/rounds/:round')
export class UnprotectedController {
  constructor(private readonly rounds: Rounds) {}

  @Post('unprotected')
  buy(@Param('round') round: string): Promise<void> {
    return this.rounds.readThenWrite(round);
  }
}
