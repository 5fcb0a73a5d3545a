import { once } from 'node:events';
import type { Server, ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { Worker } from 'node:worker_threads';
import { Body, Controller, Get, HttpCode, Param, Post, Res } from '@nestjs/common';
import { HttpAdapterHost } from '@nestjs/core';
import { ApiExcludeEndpoint, ApiOperation, ApiResponse, ApiTags } from '@nestjs/swagger';
import { Locked } from 'nestjs-interlock';
import { AdminRoutes } from '../../auth/admin-routes.decorator.js';
import { Rounds } from './rounds.js';
import type { RushPlan } from './rush.js';
import { crowdSchema, newRoundSchema, rushResultSchema, strategySchema } from './rush.schemas.js';
import type { Crowd, NewRound, RushResult, Strategy } from './rush.schemas.js';

export const RUSH_LOCK = 'rush';

/** DEMO ONLY: the app puts load on itself. */
@ApiTags('Rush (demo only)')
@AdminRoutes()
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
  @Locked(RUSH_LOCK, { wait: 0, lease: '5s' })
  rushOne(
    @Param('strategy', { schema: strategySchema }) strategy: Strategy,
    @Body({ schema: crowdSchema }) crowd: Crowd,
  ): Promise<RushResult> {
    return this.rush(strategy, crowd);
  }

  /** A line of JSON for each strategy. One lock covers them all, so nobody gets in between two. */
  @Post('rush')
  @HttpCode(200)
  @ApiExcludeEndpoint()
  @Locked(RUSH_LOCK, { wait: 0, lease: '5s' })
  async rushAll(
    @Body({ schema: crowdSchema }) crowd: Crowd,
    @Res({ passthrough: true }) response: ServerResponse,
  ): Promise<void> {
    response.setHeader('Content-Type', 'application/x-ndjson').flushHeaders();
    for (const strategy of strategySchema.options) {
      if (response.closed) return;
      response.write(`${JSON.stringify(await this.rush(strategy, crowd))}\n`);
    }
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

  private async rush(strategy: Strategy, { buyers, stock }: Crowd): Promise<RushResult> {
    // From the listening socket, never from the request.
    const { port } = (this.host.httpAdapter.getHttpServer() as Server).address() as AddressInfo;
    const workerData: RushPlan = { strategy, buyers, stock, ports: [port] };
    const worker = new Worker(new URL('rush.worker.js', import.meta.url), { workerData });
    const [result] = (await once(worker, 'message')) as [RushResult];
    return result;
  }
}
