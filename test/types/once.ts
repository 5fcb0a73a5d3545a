// Compiled, never run: each line that must not compile says so.
import type { Request } from 'express';
import { Idempotent, OncePerTick } from 'nestjs-interlock';
import type { OnceService } from 'nestjs-interlock';

type Paid = { id: string; cents: number };

export class Handlers {
  @Idempotent({ by: (event) => event.id }) async json(event: Paid) {
    return { event, list: [1, null], note: undefined as string | undefined };
  }
  @Idempotent({ by: (event) => event.id, keepFor: '1h' }) async nothing(_event: Paid) {}
  // @ts-expect-error: the event has no such member
  @Idempotent({ by: (event) => event.key }) async typo(_event: Paid) {}
  // @ts-expect-error: a replay would give a string
  @Idempotent({ by: (event) => event.id }) async dated(_event: Paid) {
    return { at: new Date() };
  }
  // @ts-expect-error: the method must be async
  @Idempotent({ by: (event) => event.id }) blocking(_event: Paid) {}

  @Idempotent({ scope: (request: Request) => request.ip }) route() {
    return new Date();
  }
  @Idempotent({ by: (event) => event.id, scope: false }) async webhook(_event: Paid) {}
  @Idempotent({ by: (event) => event.id, scope: (request: Request) => request.ip })
  async scopedRoute(_event: Paid) {}
  @Idempotent({ by: (event: Paid) => event.id, scope: (_: Paid, tenant: string) => tenant })
  async scopedMethod(_event: Paid, _tenant: string) {}
  // @ts-expect-error: it needs a scope, or "by"
  @Idempotent({ required: false }) unscoped() {}

  @OncePerTick() async tick() {}
  // @ts-expect-error: not a duration
  @OncePerTick({ lease: 'banana' }) async badTick() {}
}

export async function useService(once: OnceService): Promise<[string, number]> {
  const { value } = await once.run('k', ({ attempt }) => ({ at: new Date(), attempt }));
  // @ts-expect-error: JSON has no dates
  value.at.getTime();
  return [value.at, value.attempt];
}
