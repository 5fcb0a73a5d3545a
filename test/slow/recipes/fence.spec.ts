import { LockService } from 'nestjs-interlock';
import { Pool } from 'pg';
import { DocumentsService } from '../../recipes/generated/documents.service.js';
import { atOnce, twoInstances } from '../../recipes/support.js';
import { startApp } from '../../support/app.js';
import { failureOf, gate } from '../../support/waiting.js';
import { sharedPostgres, startInstance } from './support.js';

const database = sharedPostgres();
const body = async () => (await database.pool.query('SELECT body FROM documents')).rows[0].body;
const append = (text) => async (before) => before + text;

async function start() {
  await database.pool.query(`TRUNCATE documents; INSERT INTO documents VALUES ('plan', 'draft')`);
  return twoInstances(DocumentsService, [{ provide: Pool, useValue: database.pool }]);
}

test('40 edits on two instances are all kept', async () => {
  const { services } = await start();
  await atOnce(40, (i) => services[i % 2].edit('plan', append('+')));
  expect(await body()).toBe(`draft${'+'.repeat(40)}`);
});

test.each(['after', 'during'])(
  'a process that is frozen past its lease cannot write %s the edit of its successor',
  async (when) => {
    const { server, services } = await start();
    const old = await startInstance({
      RECIPE: 'fence',
      REDIS_URL: server.url,
      DATABASE_URL: database.url,
    });
    await old.message('paused');
    old.child.kill('SIGSTOP');
    async function wake() {
      old.child.kill('SIGCONT');
      old.child.send('go on');
      expect((await old.message('failed')).code).toBe('LOCK_LOST');
    }

    await services[0].edit('plan', async (before) => {
      if (when === 'during') await wake();
      expect(await body()).toBe('draft');
      return `${before} fresh`;
    });
    if (when === 'after') await wake();
    expect(await body()).toBe('draft fresh');
  },
);

test('a holder that loses its lock before it reads cannot claim the row', async () => {
  const { apps, services } = await start();
  const [reached, resume] = [gate(), gate()];
  const query = async (text, values) => (
    reached.open(),
    await resume,
    database.pool.query(text, values)
  );
  const locks = apps[0].get(LockService);
  const late = failureOf(
    new DocumentsService(locks, { query } as any).edit('plan', append(' stale')),
  );
  await reached;
  await locks.forceRelease(['document', 'plan']);
  await services[1].edit('plan', append(' fresh'));
  resume.open();
  expect([(await late).code, await body()]).toEqual(['LOCK_LOST', 'draft fresh']);
});

test('rows can still be edited after Redis and the apps have restarted empty', async () => {
  const { server, apps, services } = await start();
  await services[0].edit('plan', append(' before'));
  await Promise.all(apps.map((app) => app.close()));
  await server.restart();
  const locks = (await startApp({ redis: server.url })).get(LockService);
  await new DocumentsService(locks, database.pool).edit('plan', append(' after'));
  expect(await body()).toBe('draft before after');
});
