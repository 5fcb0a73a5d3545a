import { Inject, Module } from '@nestjs/common';
import type { CanActivate, DynamicModule, ModuleMetadata, Type } from '@nestjs/common';
import { HttpAdapterHost } from '@nestjs/core';
import { checkBoolean, checkKnown, checkText, invalidOption } from '../common/checks.js';
import { Actions } from './actions.js';
import { Activity } from './activity.js';
import { dashboardController } from './dashboard.controller.js';
import type { DashboardController } from './dashboard.controller.js';
import { Lists } from './lists.js';

/** The options of `InterlockDashboardModule`. */
export interface InterlockDashboardOptions {
  /** Who may see the page. It shows users' keys and addresses, so at least one is required. */
  guards: readonly (CanActivate | Type<CanActivate>)[];
  /** Where the page is, under the app's global prefix. Default `'interlock'`. */
  path?: string;
  /** Lets the page release locks, reset limits and forget abandoned runs. Default `false`. */
  actions?: boolean;
  /** The modules whose providers the guards inject. */
  imports?: ModuleMetadata['imports'];
}

const WHERE = 'InterlockDashboardModule.forRoot';
const CONTROLLER = Symbol('CONTROLLER');

/** Nest skips a guard that has no `canActivate`, which would leave the page open. */
function isGuard(guard: unknown): boolean {
  const instance: unknown = typeof guard === 'function' ? guard.prototype : guard;
  return typeof (instance as Partial<CanActivate> | undefined)?.canActivate === 'function';
}

/**
 * A page that shows held locks, limited subjects, abandoned runs and scripts.
 *
 * @example
 * InterlockDashboardModule.forRoot({ path: 'interlock', guards: [AdminGuard], actions: true });
 */
@Module({})
export class InterlockDashboardModule {
  /** @internal */
  constructor(
    @Inject(HttpAdapterHost) private readonly host: HttpAdapterHost,
    @Inject(CONTROLLER) private readonly controller: DashboardController,
  ) {}

  /** Import it beside `InterlockModule`. */
  static forRoot(options: InterlockDashboardOptions): DynamicModule {
    checkKnown(options ?? {}, ['guards', 'path', 'actions', 'imports'], WHERE);
    const { guards, path = 'interlock', actions = false, imports } = options ?? {};
    if (!Array.isArray(guards) || guards.length === 0 || !guards.every(isGuard)) {
      throw invalidOption(WHERE, 'guards', 'one or more guards with a canActivate method', guards);
    }
    // Nest 11.1 skips these too.
    if (guards.some((guard) => typeof guard === 'function' && !guard.name)) {
      throw invalidOption(
        WHERE,
        'guards',
        "classes with names, such as Nest's mixin() gives",
        guards,
      );
    }
    checkText(path, WHERE, 'path');
    checkBoolean(actions, WHERE, 'actions');
    const controller = dashboardController(path, guards, actions);
    return {
      module: InterlockDashboardModule,
      imports,
      controllers: [controller],
      providers: [Lists, Actions, Activity, { provide: CONTROLLER, useValue: controller }],
    };
  }

  /**
   * The one hook that Nest calls after the platform is known and before it reads the routes.
   * @internal
   */
  configure(): void {
    this.controller.routePage(this.host.httpAdapter.getType());
  }
}
