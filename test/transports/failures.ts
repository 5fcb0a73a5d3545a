import { Inject, Injectable } from '@nestjs/common';
import {
  defineScript,
  LockService,
  RateLimited,
  RateLimitService,
  ScriptService,
} from 'nestjs-interlock';

const broken = defineScript({ name: 'secret', lua: `return redis.call('NOPE', 'secret')` });
const policy = { name: 'secret', limit: 1, window: '1m' };

/** A provider that fails in each way, for real. Every key and name has "secret" in it. */
@Injectable()
export class Failures {
  constructor(
    @Inject(LockService) private readonly locks: LockService,
    @Inject(RateLimitService) private readonly limiter: RateLimitService,
    @Inject(ScriptService) private readonly scripts: ScriptService,
  ) {}

  async cause(kind: string): Promise<string> {
    await this[kind]();
    return 'no failure';
  }

  async limit() {
    await this.limiter.consume(policy, 'secret');
    await this.limiter.take(policy, 'secret', { wait: 0 });
  }

  async busy() {
    const lock = await this.locks.acquire('secret');
    await this.locks.acquire('secret', { wait: 0 }).finally(() => lock.release());
  }

  lost() {
    return this.locks.withLock('secret', () => this.locks.forceRelease('secret'));
  }

  script() {
    return this.scripts.run(broken, { keys: [] });
  }

  @RateLimited({ ...policy, by: () => undefined })
  async key() {}
}

const internal = { statusCode: 500, message: 'Internal server error' };

/** What clients get for each kind of failure. */
export const FAILURES: [string, any][] = [
  [
    'limit',
    {
      statusCode: 429,
      code: 'RATE_LIMITED',
      message: 'Too many requests',
      retryAfterMs: expect.any(Number),
    },
  ],
  [
    'busy',
    {
      statusCode: 409,
      code: 'LOCK_TIMEOUT',
      message: expect.any(String),
      retryAfterMs: expect.any(Number),
    },
  ],
  ['lost', { ...internal, code: 'LOCK_LOST' }],
  ['script', { ...internal, code: expect.stringMatching(/^SCRIPT/) }],
  ['key', { statusCode: 400, code: 'INVALID_KEY', message: 'Bad request' }],
];

export function expectNoDetails(reply) {
  expect(JSON.stringify(reply)).not.toMatch(/secret|NOPE|Failures|127\.0\.0\.1|\.ts/);
}
