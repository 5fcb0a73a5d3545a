import { Global, Inject, Module } from '@nestjs/common';
import type { DynamicModule, OnModuleInit, Provider } from '@nestjs/common';
import { DiscoveryService } from '@nestjs/core';
import { InterlockModule } from '../interlock.module.js';
import type { InterlockOptions } from '../interlock.options.js';
import { LockLifecycle } from '../lock/lock.lifecycle.js';
import { MethodBinder } from '../nest/method-binder.js';
import { InterlockTester } from './interlock.tester.js';
import { seams } from './seams.js';

const BOUND = Symbol('BOUND');

/**
 * `compile()` calls no hook, so this provider does what `InterlockModule` does in its own: it waits
 * for every other provider, and then checks and binds the decorated methods.
 */
const binding: Provider = {
  provide: BOUND,
  inject: [DiscoveryService, MethodBinder],
  async useFactory(discovery: DiscoveryService, binder: MethodBinder) {
    const others = discovery.getProviders().filter(({ token }) => token !== BOUND);
    await Promise.all(
      others.flatMap(({ settlementSignal }) => settlementSignal?.asPromise() ?? []),
    );
    binder.bindAll();
    return true;
  },
};

/**
 * Stands in for `InterlockModule` in tests, and needs no Redis. Decorators, guards, services and
 * option checks are the real ones. Steer it through `InterlockTester`.
 *
 * @example
 * const module = await Test.createTestingModule({
 *   imports: [InterlockTestingModule.forRoot()],
 *   providers: [OrderService],
 * }).compile();
 */
@Global()
@Module({})
export class InterlockTestingModule implements OnModuleInit {
  constructor(@Inject(LockLifecycle) private readonly locks: LockLifecycle) {}

  /** Takes the options of `InterlockModule`. `redis` is ignored, and `shutdownGrace` is 0 unless set. */
  static forRoot(options: InterlockOptions = {}): DynamicModule {
    const real = InterlockModule.forRoot({ shutdownGrace: 0, ...options });
    return {
      module: InterlockTestingModule,
      imports: real.imports,
      // Of two providers with one token, Nest keeps the later.
      providers: [...real.providers!, ...seams, InterlockTester, binding],
      exports: [...real.exports!, InterlockTester],
    };
  }

  onModuleInit(): Promise<void> {
    return this.locks.open();
  }
}
