import { defineScript, LockService, RateLimitService, ScriptService } from 'nestjs-interlock';
import { recordingLogger, startApp } from '../support/app.js';
import { startProxy, startRedis } from '../support/servers.js';
import { failureOf } from '../support/waiting.js';

test("a resend that Redis refuses is 'unknown', since the first copy may have run", async () => {
  const server = await startRedis();
  await server.client.acl('SETUSER', 'app', 'on', '>secret', '~*', '&*', '+@all');
  await server.client.acl('SETUSER', 'weak', 'on', '>secret', '~other:*', '&*', '+@all');
  const proxy = await startProxy(server);
  let username = 'app';
  const credentials = async () => ({ username, password: 'secret' });
  const scripts = (await startApp({ redis: proxy.url, credentials })).get(ScriptService);
  const count = defineScript({ name: 'count', lua: `return redis.call('INCR', KEYS[1])` });
  const run = () => scripts.run(count, { keys: ['n'] });
  await run();

  username = 'weak';
  void proxy.dropNextReply();
  const error = await failureOf(run());
  expect(await server.client.get('n')).toBe('2');
  expect(error).toMatchObject({ outcome: 'unknown', detail: expect.stringContaining('NOPERM') });
  expect((await failureOf(run())).code).toBe('REDIS_REFUSED');
});

test('a server without WAIT is logged once, by the first write that would have waited', async () => {
  const { url } = await startRedis(['rename-command WAIT ""']);
  const logger = recordingLogger();
  const app = await startApp({ redis: url }, { logger });
  const warnings = () => logger.lines.filter((line) => /^warn: .*WAIT/.test(line));
  await app.get(RateLimitService).consume({ name: 'api', limit: 1, window: '1h' }, 'ada');
  expect(warnings()).toEqual([]);
  for (const key of ['a', 'b']) await app.get(LockService).withLock(key, () => {});
  expect(warnings()).toHaveLength(1);
});
