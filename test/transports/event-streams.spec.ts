import { Controller, Sse } from '@nestjs/common';
import { Locked, LockTimeoutError } from 'nestjs-interlock';
import { concat, NEVER, of, throwError } from 'rxjs';
import { PLATFORMS, serve, sharedRedis } from '../rate-limit/support.js';
import { recordingLogger } from '../support/app.js';

const server = sharedRedis();
const event = of({ data: 'first' });
const busy = throwError(() => new LockTimeoutError('secret', 1));

describe.each(PLATFORMS)('on %s', (platform) => {
  test('a lock that is lost in mid-stream is logged, and its key is not sent', async () => {
    @Controller()
    @Locked('secret', { maxHold: 500 })
    class Routes {
      @Sse() events() {
        return concat(event, NEVER);
      }
    }
    const logger = recordingLogger();
    const { text } = await (await serve(server, { platform, logger, controllers: [Routes] })).get();
    expect(text).toMatch(/data: first\n\nevent: error\n.*\ndata: Internal server error\n/);
    expect(logger.lines).toContainEqual(expect.stringMatching(/^error: .*"secret".*maxHold/));
  });

  test('an error with or before the first event does not name its key either', async () => {
    @Controller()
    class Routes {
      @Sse('with') with() {
        return concat(event, busy);
      }
      @Sse('before') before() {
        return busy;
      }
    }
    const { get } = await serve(server, { platform, controllers: [Routes] });
    for (const path of ['/with', '/before']) {
      const { text } = await get(path);
      expect(text).toContain('The resource is busy');
      expect(text).not.toContain('secret');
    }
  });
});
