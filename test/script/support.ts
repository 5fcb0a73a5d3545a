import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { defineScript, ScriptService } from 'nestjs-interlock';
import { startApp } from '../support/app.js';
import { onCleanup } from '../support/cleanup.js';
import { startProxy, startRedis } from '../support/servers.js';

let made = 0;

/** A script with a name of its own. */
export const script = (lua, options = {}) =>
  defineScript<any>({ name: `script-${++made}`, lua, ...options });

/** A server, and an app that reaches it through a fault proxy. */
export async function setUp(options = {}, metadata = {}, config = []) {
  const server = await startRedis(config);
  const proxy = await startProxy(server);
  const app = await startApp({ redis: proxy.url, ...options }, metadata);
  const scripts = app.get(ScriptService);
  const run = (lua, keys = [], args = []) => scripts.run(script(lua), { keys, args });
  return { server, redis: server.client, proxy, app, scripts, run };
}

/** Whether the server is at least Redis 7, and so has shebangs and functions. */
export async function isRedis7(client) {
  return Number(/redis_version:(\d+)/.exec(await client.info('server'))[1]) >= 7;
}

export function luaFile(content, name = 'script.lua') {
  const folder = mkdtempSync(join(tmpdir(), 'interlock-lua-'));
  onCleanup(() => rmSync(folder, { recursive: true }));
  writeFileSync(join(folder, name), content);
  return join(folder, name);
}
