import { Controller, Get, UseGuards } from '@nestjs/common';
import { accountSubject, InvalidKeyError, RateLimited } from 'nestjs-interlock';
import { recordingLogger } from '../support/app.js';
import { as, auth, serve, sharedRedis } from './support.js';

const server = sharedRedis();

test('a key function that reads req.user before the guards is told about the stage', async () => {
  const options = {
    limit: 5,
    window: '1m',
    count: 'failures',
    byRequest: (req) => req.user.id,
  } as const;
  @Controller()
  @UseGuards(auth)
  class Routes {
    @Get('early') @RateLimited(options) early() {}
    @Get('late') @RateLimited({ ...options, stage: 'after-guards' }) late() {}
  }
  const logger = recordingLogger();
  const { get } = await serve(server, { logger, controllers: [Routes] });
  expect([(await get('/early', as('a'))).status, (await get('/late', as('a'))).status]).toEqual([
    500, 200,
  ]);
  expect(logger.lines.join('\n')).toMatch(
    /Routes.early.*before the guards.*'after-guards'.*reading 'id'/,
  );
});

test.each([
  ['Straße', 'STRASSE', 'STRAẞE'],
  ['ΟΔΟΣ', 'οδοσ', 'οδος'],
  ['é', 'e\u0301', 'É\u00a0'],
  ['ﬁ', 'FI', '𝐅i'],
])('%s, %s and %s are one account', (...spellings) => {
  expect(new Set(spellings.map(accountSubject)).size).toBe(1);
});

test.each(
  [[undefined], [null], [7], [['a']], [' \t'], ['x'.repeat(9000)]].map((each, i) => [i, ...each]),
)('what is no account is refused (%d)', (_, value) =>
  expect(() => accountSubject(value)).toThrow(InvalidKeyError),
);
