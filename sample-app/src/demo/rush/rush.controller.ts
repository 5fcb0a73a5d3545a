import { once } from 'node:events';
import type { Server } from 'node:http';
import type { AddressInfo } from 'node:net';
import { Worker } from 'node:worker_threads';
import { Body, Controller, Get, HttpCode, Param, Post, UseGuards } from '@nestjs/common';
import { HttpAdapterHost } from '@nestjs/core';
import {
  ApiExcludeEndpoint,
  ApiOperation,
  ApiResponse,
  ApiSecurity,
  ApiTags,
} from '@nestjs/swagger';
import { Locked } from 'nestjs-interlock';
import { StandInAdminGuard } from '../../auth/stand-in-admin.guard.js';
import { Rounds } from './rounds.js';
import type { RushPlan } from './rush.js';
import { crowdSchema, newRoundSchema, rushResultSchema, strategySchema } from './rush.schemas.js';
import type { Crowd, NewRound, RushResult, Strategy } from './rush.schemas.js';

/** DEMO ONLY: the app puts load on itself. */
@ApiTags('Rush (demo only)')
@ApiSecurity('admin')
@UseGuards(StandInAdminGuard)
@Controller('demo')
export class RushController {
  constructor(
    private readonly rounds: Rounds,
    private readonly host: HttpAdapterHost,
  ) {}

  @Post('rush/:strategy')
  @HttpCode(200)
  @ApiOperation({ summary: 'Send a crowd at this instance, through one strategy' })
  @ApiResponse({ status: 200, standardSchema: rushResultSchema })
  @ApiResponse({ status: 409, description: 'Another rush is under way.' })
  @Locked('rush', { wait: 0, lease: '5s' })
  async rush(
    @Param('strategy', { schema: strategySchema }) strategy: Strategy,
    @Body({ schema: crowdSchema }) { buyers, stock }: Crowd,
  ): Promise<RushResult> {
    // From the listening socket, never from the request.
    const { port } = (this.host.httpAdapter.getHttpServer() as Server).address() as AddressInfo;
    const workerData: RushPlan = { strategy, buyers, stock, ports: [port] };
    const worker = new Worker(new URL('rush.worker.js', import.meta.url), { workerData });
    const [result] = (await once(worker, 'message')) as [RushResult];
    return result;
  }

  @Post('rounds')
  @ApiExcludeEndpoint()
  async open(@Body({ schema: newRoundSchema }) { stock }: NewRound) {
    return { round: await this.rounds.open(stock) };
  }

  @Get('rounds/:round')
  @ApiExcludeEndpoint()
  async count(@Param('round') round: string) {
    return { sold: await this.rounds.sold(round) };
  }
}
