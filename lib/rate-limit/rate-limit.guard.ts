import { Inject, Injectable, Optional } from '@nestjs/common';
import type { CanActivate, ExecutionContext, NestInterceptor } from '@nestjs/common';
import { tap } from 'rxjs';
import { Attachment } from '../common/attachment.js';
import { identityOf } from '../nest/execution-context.js';
import { noModuleError } from '../nest/layer.js';
import { replayWatchers } from '../nest/replays.js';
import { declaredOn, declaredOnClass } from './routes/declarations.js';
import { currentLimits, LimitEnforcer } from './routes/limit-enforcer.js';
import { RequestLimits } from './routes/request-limits.js';
import { LAST_GUARD } from './routes/rule-registry.js';
import type { Plan } from './routes/rule-registry.js';

const LIMITS = Symbol('LIMITS');

/** All guards of a request get the same context. `null` says that no limit applies. */
type Guarded = ExecutionContext & { [LIMITS]?: RequestLimits | null };

const watched = new Attachment<RequestLimits>();

/**
 * Enforces the global limits and those of `@RateLimited` on a request. The module puts it ahead of
 * all other guards by itself; naming it in `@UseGuards` or `APP_GUARD` as well changes nothing.
 *
 * @example
 * @Post('orders')
 * @UseGuards(RateLimitGuard) // optional
 * @RateLimited({ limit: 10, window: '1s' })
 * order() {}
 */
@Injectable()
export class RateLimitGuard implements CanActivate {
  private readonly plans = new Map<object, WeakMap<object, Plan | null>>();

  constructor(@Optional() @Inject(LimitEnforcer) private readonly enforcer?: LimitEnforcer) {}

  canActivate(context: ExecutionContext): boolean | Promise<boolean> {
    const guarded: Guarded = context;
    if (guarded[LIMITS] !== undefined) return true;
    const [type, handler] = [context.getClass(), context.getHandler()];
    if (!this.enforcer) {
      const limited = [declaredOn(handler), ...declaredOnClass(type)].some((d) => d?.limits.length);
      if (limited) throw noModuleError(`${type.name}.${handler.name}`, '@RateLimited');
      return true;
    }
    let plans = this.plans.get(type);
    if (!plans) this.plans.set(type, (plans = new WeakMap<object, Plan | null>()));
    let plan = plans.get(handler);
    if (plan === undefined)
      plans.set(handler, (plan = this.enforcer.registry.planFor(type, handler)));
    const limits = (guarded[LIMITS] = plan && new RequestLimits(this.enforcer, context, plan));
    if (plan?.watched) watched.set(identityOf(context), limits!);
    if (plan?.inContext) replayWatchers.set(identityOf(context), limits!);
    return plan ? limits!.pass(plan.beforeGuards) : true;
  }
}

// These two sit in the metadata of users' classes, which apps in one process share. So they hold
// nothing of an app, and carry on what that app's `RateLimitGuard` began.

export const afterGuards = {
  [LAST_GUARD]: true,
  canActivate: ({ [LIMITS]: limits }: Guarded) =>
    limits ? limits.pass(limits.plan!.afterGuards) : true,
};

/** Lets `settleCost` and the limits on a handler's arguments find their request, and reports how the handler ended. */
export const watchHandler: NestInterceptor = {
  intercept(context, next) {
    const limits = watched.get(identityOf(context));
    if (!limits) return next.handle();
    limits.reachedHandler();
    let result: unknown;
    return (
      limits.plan!.inContext ? currentLimits.run(limits, () => next.handle()) : next.handle()
    ).pipe(
      tap({
        next: (value) => (result = value),
        complete: () => limits.ended({ result }, false),
        error: (error: unknown) => limits.ended({ error }, true),
        unsubscribe: () => limits.abandoned(),
      }),
    );
  },
};

/**
 * Goes after the app's interceptors. One that queues calls goes on in another request's async context,
 * or in none, where `settleCost` would find that request's limits, or none.
 */
export const resumeLimits: NestInterceptor = {
  intercept(context, next) {
    const limits = watched.get(identityOf(context));
    return limits?.plan!.inContext ? currentLimits.run(limits, () => next.handle()) : next.handle();
  },
};
