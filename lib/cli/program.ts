import type { INestApplicationContext as App } from '@nestjs/common';
import { Command, CommanderError, Option } from 'commander';
import { detailOf } from '../common/errors.js';
import { printable } from '../common/printable.js';
import { limited, locks, release, reset } from './commands.js';
import type { Options } from './commands.js';
import { connect } from './connect.js';
import type { Target } from './connect.js';
import { doctor } from './doctor.js';
import { withoutPasswords } from './secrets.js';
import { spread } from './spread.js';

const [YES, NO, FAILED] = [0, 1, 2];

const HELP = `
Give a key or subject as it is listed. One of several parts is JSON, as in '["user","a:b"]'.
Exits with 1 if there is nothing to release or reset, spread refuses, or doctor finds a fault;
with 2 on an error.`;

type Work = (app: App, options: Options, ...args: string[]) => Promise<boolean>;

function complain(message: string): void {
  process.stderr.write(withoutPasswords(message).split('\n').map(printable).join('\n'));
}

/** Runs the command line, and gives its exit code. */
export async function run(argv: readonly string[]): Promise<number> {
  let code = YES;
  const program = new Command('nestjs-interlock')
    .description('See who holds a lock and who is limited, and free them.')
    .addOption(
      new Option('--redis <url>', 'a server, any node of a Cluster, or a Sentinel')
        .env('REDIS_URL')
        .default('redis://127.0.0.1:6379'),
    )
    .option('--prefix <prefix>', `the module's "prefix"`, 'interlock')
    .option('--key-prefix <prefix>', `ioredis's "keyPrefix"`)
    .option('--sentinel <name>', 'the name of the primary, if --redis is a Sentinel')
    .option(
      '--quorum <url>',
      'a server of "lock.quorum"; repeat for each',
      (url, urls?: string[]) => [...(urls ?? []), url],
    )
    .option('--json', 'print JSON')
    .addHelpText('after', HELP)
    .configureHelp({ showGlobalOptions: true })
    .configureOutput({ writeErr: complain })
    .exitOverride();
  const command = (usage: string, description: string) =>
    program.command(usage).description(description);
  const connected = (work: Work) =>
    async function (this: Command) {
      // Taken for a key, it would be looked for on the default server, and printed with its password.
      if (this.args.some((arg) => /^(rediss?|valkeys?):\/\//i.test(arg))) {
        this.error("error: put --redis before a server's URL. Give such a key or subject as JSON.");
      }
      const options = this.optsWithGlobals<Target & Options>();
      const app = await connect(options);
      try {
        code = (await work(app, options, ...this.args)) ? YES : NO;
      } finally {
        await app.close();
      }
    };

  command('doctor', 'check what the server can do, and which guarantees hold on it').action(
    async () => void (code = (await doctor(program.opts())) ? YES : NO),
  );
  command('locks [start]', 'list held locks, or those whose key starts with these parts')
    .option('--search <text>', 'only keys with this text')
    .action(connected(locks));
  command('limited [name]', 'list limited and blocked subjects, or those of one limit')
    .option('--search <text>', 'only names and subjects with this text')
    .action(connected(limited));
  command('release <key>', 'take a lock from its holders').action(connected(release));
  command('reset <name> <subject>', `forget a subject's count and block`).action(connected(reset));
  command('spread', 'spread the keys over a large Cluster, for good, once 0.1.0 is gone').action(
    connected(spread),
  );

  try {
    await program.parseAsync(argv, { from: 'user' });
    return code;
  } catch (error) {
    if (error instanceof CommanderError) return error.exitCode === 0 ? YES : FAILED;
    complain(`error: ${detailOf(error)}\n`);
    return FAILED;
  }
}
