import fc from 'fast-check';
import { Command } from 'ioredis';
import { encodeCommand } from '../../lib/redis/batch/resp.js';

const word = fc.oneof(
  fc.string(),
  fc.string({ unit: 'binary' }),
  fc.constantFrom('é', '\ud800', 'x'.repeat(1023), 'x'.repeat(1024), `${'x'.repeat(2000)}é`),
  fc.integer(),
  fc.uint8Array().map((bytes) => Buffer.from(bytes)),
);

test('a command is encoded as ioredis encodes it', () => {
  fc.assert(
    fc.property(fc.array(word), (words) => {
      const expected = Buffer.from(new Command('evalsha', words).toWritable(undefined));
      expect(encodeCommand(['evalsha', ...words])).toEqual(expected);
    }),
    { seed: 5 },
  );
});
