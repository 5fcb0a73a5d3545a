import { spawn } from 'node:child_process';
import { once } from 'node:events';

/**
 * Runs a command that serves the sample, on a free port. `ready` gives its URL once it listens.
 * `options` are those of `spawn`.
 */
export function spawnSample(command, args, { env, ...options } = {}) {
  const child = spawn(command, args, { ...options, env: { ...process.env, PORT: '0', ...env } });
  const instance = { child, log: '', exited: once(child, 'exit') };
  instance.ready = new Promise((resolve, reject) => {
    const read = (chunk) => {
      instance.log += chunk;
      const [, url] = /The sale is at (http:[\d./:]+)/.exec(instance.log) ?? [];
      if (url) resolve(url);
    };
    child.stdout.on('data', read);
    child.stderr.on('data', read);
    child.on('close', () => reject(new Error(`The sample did not start:\n${instance.log}`)));
  });
  return instance;
}
