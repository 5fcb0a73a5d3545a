import { spawn } from 'node:child_process';
import { once } from 'node:events';

/** @import { SpawnOptionsWithoutStdio } from 'node:child_process' */

/**
 * Runs a command that serves the sample, on a free port. `ready` gives its URL once it listens.
 * @param {string} command
 * @param {string[]} args
 * @param {SpawnOptionsWithoutStdio} options
 */
export function spawnSample(command, args, { env, ...options } = {}) {
  const child = spawn(command, args, { ...options, env: { ...process.env, PORT: '0', ...env } });
  /** @type {Promise<string>} */
  const ready = new Promise((resolve, reject) => {
    /** @param {Buffer} chunk */
    const read = (chunk) => {
      instance.log += chunk.toString();
      const [, url] = /The app is at (http:[\d./:]+)/.exec(instance.log) ?? [];
      if (url) resolve(url);
    };
    child.stdout.on('data', read);
    child.stderr.on('data', read);
    child.on('close', () => reject(new Error(`The sample did not start:\n${instance.log}`)));
  });
  const instance = { child, log: '', ready, exited: once(child, 'exit') };
  return instance;
}
