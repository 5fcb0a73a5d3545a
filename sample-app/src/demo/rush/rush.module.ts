import { Module } from '@nestjs/common';
import { ProtectedController } from './protected.controller.js';
import { Rounds } from './rounds.js';
import { RushController } from './rush.controller.js';
import { UnprotectedController } from './unprotected/unprotected.controller.js';

@Module({
  controllers: [RushController, ProtectedController, UnprotectedController],
  providers: [Rounds],
})
export class RushModule {}
