import {
  Controller,
  ForbiddenException,
  Get,
  Inject,
  NotFoundException,
  Post,
  Req,
  Res,
  SetMetadata,
  UseGuards,
  VERSION_NEUTRAL,
} from '@nestjs/common';
import type { CanActivate, Type } from '@nestjs/common';
import { HttpAdapterHost } from '@nestjs/core';
import { InterlockError } from '../common/errors.js';
import { SkipRateLimit } from '../rate-limit/index.js';
import { Actions } from './actions.js';
import { Activity } from './activity.js';
import { bodyOf, checkSameOrigin, queryOf } from './http.js';
import type { Request } from './http.js';
import { Lists } from './lists.js';
import { PAGE, PAGE_POLICY } from './page.generated.js';

const HEADERS = {
  'Cache-Control': 'no-store',
  'Content-Security-Policy': PAGE_POLICY,
  'Referrer-Policy': 'same-origin',
  'X-Content-Type-Options': 'nosniff',
};

export type DashboardController = Type & { routePage(platform: string): void };

/**
 * Makes the class for one mount. It sends its own replies and takes no parameters from Nest, so that
 * the app's global interceptors and pipes cannot change their shape.
 */
export function dashboardController(
  path: string,
  guards: readonly (CanActivate | Type<CanActivate>)[],
  mayAct: boolean,
): DashboardController {
  // A global limit would lock out the person on call, or hide the page while Redis is away.
  @SkipRateLimit()
  // What @ApiExcludeController() sets, since @nestjs/swagger may not be installed.
  @SetMetadata('swagger/apiExcludeController', [true])
  @UseGuards(...guards)
  @Controller({ path, version: VERSION_NEUTRAL })
  class InterlockDashboardController {
    constructor(
      @Inject(HttpAdapterHost) private readonly host: HttpAdapterHost,
      @Inject(Lists) private readonly lists: Lists,
      @Inject(Actions) private readonly actions: Actions,
      @Inject(Activity) private readonly activity: Activity,
    ) {}

    /**
     * Express serves the page with a slash at its end too. Nest strips that slash from a route, so on
     * Fastify it takes a wildcard, which there yields to every other route.
     */
    static routePage(platform: string): void {
      const { prototype } = InterlockDashboardController;
      const paths = platform === 'fastify' && path !== '/' ? ['', '*'] : '';
      Get(paths)(prototype, 'page', Object.getOwnPropertyDescriptor(prototype, 'page')!);
    }

    @Get()
    page(@Req() request: Request, @Res() response: unknown): void {
      if (request.params['*']) throw new NotFoundException();
      this.send(response, 200, 'text/html', PAGE);
    }

    @Get('api/:name')
    read(@Req() request: Request, @Res() response: unknown): Promise<void> {
      return this.answer(request, response, async () => {
        const { name } = request.params;
        if (name === 'activity') return { ...this.activity.read(), actions: mayAct };
        if (name !== 'locks' && name !== 'limited' && name !== 'abandoned' && name !== 'scripts') {
          throw new NotFoundException();
        }
        const query = queryOf(request);
        return this.lists[name](query.get('search') ?? '', query.get('cursor') ?? undefined);
      });
    }

    @Post('api/:name')
    act(@Req() request: Request, @Res() response: unknown): Promise<void> {
      return this.answer(request, response, async () => {
        if (!mayAct) throw new ForbiddenException('The dashboard is read-only.');
        const { name } = request.params;
        if (name !== 'release' && name !== 'reset' && name !== 'forget') {
          throw new NotFoundException();
        }
        return { found: await this.actions[name](await bodyOf(request), request) };
      });
    }

    private async answer(request: Request, response: unknown, work: () => Promise<object>) {
      checkSameOrigin(request);
      try {
        this.send(response, 200, 'application/json', JSON.stringify(await work()));
      } catch (error) {
        if (!(error instanceof InterlockError)) throw error;
        // Whoever has passed the guards is to see the cause, which other clients are not told.
        const body = JSON.stringify({ code: error.code, message: error.detail });
        this.send(response, error.getStatus(), 'application/json', body);
      }
    }

    private send(response: unknown, status: number, type: string, body: string): void {
      const { httpAdapter } = this.host;
      const headers = { ...HEADERS, 'Content-Type': `${type}; charset=utf-8` };
      for (const [name, value] of Object.entries(headers))
        httpAdapter.setHeader(response, name, value);
      httpAdapter.reply(response, body, status);
    }
  }
  return InterlockDashboardController;
}
