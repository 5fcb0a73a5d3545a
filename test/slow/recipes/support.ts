import { Pool } from 'pg';
import { SCHEMA } from '../../recipes/page.js';
import { onCleanup } from '../../support/cleanup.js';
import { startPostgres } from '../../support/postgres.js';
import { startProcess } from '../../support/processes.js';

/** One PostgreSQL for the file, with the tables of the recipes. */
export function sharedPostgres() {
  const database = {} as { url: string; pool: Pool };
  beforeAll(async () => {
    database.url = await startPostgres();
    database.pool = new Pool({ connectionString: database.url });
    onCleanup(() => database.pool.end());
    await database.pool.query(SCHEMA);
  });
  return database;
}

export const startInstance = (env) =>
  startProcess(new URL('programs/instance.ts', import.meta.url), env);
