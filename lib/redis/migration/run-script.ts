import type { Argument, Lua } from '../batch/batch-script.js';
import type { ConnectionGroup } from '../connection/connection-group.js';
import type { Connection } from '../connection/connection.js';
import type { UseOptions } from '../connection/single-request.js';
import { forImporter, importerKeys } from './importing.js';

/** Runs a script that is safe to repeat, also while its slot moves. Strings come back as Buffers. */
export function runScript(
  group: ConnectionGroup,
  slot: number,
  script: Lua,
  keys: readonly string[],
  args: readonly Argument[] = [],
  options: UseOptions<unknown> = {},
): Promise<unknown> {
  const space = group.deployment.keys;
  const named = space.clustered ? [...keys, space.absentKeyIn(slot)] : keys;
  const run = ({ client }: Connection, importing: boolean) => {
    const head = importing
      ? [forImporter(script).source, ...importerKeys(space, slot)]
      : [script.source];
    return client.callBuffer('eval', [...head, named.length, ...named, ...args]);
  };
  return group.use(slot, run, { ...options, repeatable: true, keys: named });
}
