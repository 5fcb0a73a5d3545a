import { jest } from '@jest/globals';
import { Module } from '@nestjs/common';
import { InterlockEvents, LockService } from 'nestjs-interlock';
import pg from 'pg';
import { DataSource } from 'typeorm';
import { atOnce, statusOf, tally } from '../../recipes/support.js';
import { startApp } from '../../support/app.js';
import { onCleanup } from '../../support/cleanup.js';
import { startRedis } from '../../support/servers.js';
import { failureOf, gate, until } from '../../support/waiting.js';
import { sharedPostgres } from './support.js';

// nestjs-cls is CommonJS, and before Node 24 jest cannot `require` Nest, which is an ES module. So it is
// handed the real one, already imported.
for (const name of [
  '@nestjs/common',
  '@nestjs/core',
  '@nestjs/core/injector/injector',
  '@nestjs/core/errors/exceptions/unknown-dependencies.exception',
]) {
  const real = await import(name);
  jest.doMock(name, () => real);
}
const { ClsPluginTransactional, TransactionHost } = await import('@nestjs-cls/transactional');
const { TransactionalAdapterTypeOrm } = await import('@nestjs-cls/transactional-adapter-typeorm');
const { ClsModule } = await import('nestjs-cls');
const { TransfersService } = await import('../../recipes/generated/transfers.service.js');
const { UnsafePayoutsService } = await import('../../recipes/generated/unsafe-payouts.service.js');

const database = sharedPostgres();
const sql = async (text) => (await database.pool.query(text)).rows;
const balances = async () =>
  (await sql('SELECT cents FROM accounts ORDER BY id')).map(({ cents }) => cents);
const someoneWaitsForARow = async () =>
  (await sql(`SELECT 1 FROM pg_stat_activity WHERE wait_event_type = 'Lock'`)).length > 0;

/** One app, since `@Transactional()` finds its database through a global. */
async function start() {
  await sql(`TRUNCATE accounts; INSERT INTO accounts VALUES ('ann', 100), ('bob', 100)`);
  const source = await new DataSource({
    type: 'postgres',
    url: database.url,
    driver: pg,
  }).initialize();
  onCleanup(() => source.destroy());
  @Module({ providers: [{ provide: DataSource, useValue: source }], exports: [DataSource] })
  class DatabaseModule {}
  const adapter = new TransactionalAdapterTypeOrm({ dataSourceToken: DataSource });
  const plugins = [new ClsPluginTransactional({ imports: [DatabaseModule], adapter })];
  const app = await startApp(
    { redis: (await startRedis()).url, lock: { wait: '1m' } },
    {
      imports: [ClsModule.forRoot({ plugins })],
      providers: [TransfersService, UnsafePayoutsService],
    },
  );

  /** Stops the next transaction before its `COMMIT`, or before its first `UPDATE`. */
  function stopBefore(event: 'beforeTransactionCommit' | 'beforeQuery') {
    const [reached, resume] = [gate(), gate()];
    const subscriber = {
      async [event]({ query = 'UPDATE' }) {
        if (!query.startsWith('UPDATE')) return;
        source.subscribers.splice(source.subscribers.indexOf(subscriber), 1);
        reached.open();
        await resume;
      },
    };
    source.subscribers.push(subscriber);
    onCleanup(() => resume.open());
    return { reached, resume: resume.open };
  }

  return {
    stopBefore,
    transfers: app.get(TransfersService),
    unsafe: app.get(UnsafePayoutsService),
    db: app.get(TransactionHost),
    locks: app.get(LockService),
    events: app.get(InterlockEvents),
  };
}

describe('a locked method that joins the transaction of its caller', () => {
  test('unlocks before the commit, so that one of two transfers is lost', async () => {
    const { unsafe } = await start();
    const [unlocked, recorded] = [gate(), gate()];
    const first = unsafe.payOut('ann', 'bob', 60, async () => {
      unlocked.open();
      await recorded;
    });
    await unlocked;
    const second = unsafe.payOut('ann', 'bob', 60, async () => {});
    await until(someoneWaitsForARow);
    recorded.open();
    await Promise.all([first, second]);
    // Ann had 100 and has paid 120, but was debited once.
    expect(await balances()).toEqual([40, 220]);
  });

  test('loses some of 20 transfers, with no error', async () => {
    const { unsafe, db } = await start();
    // The caller's further work, whose duration is what opens the gap.
    const record = () => db.tx.query('SELECT pg_sleep(0.1)');
    await atOnce(20, () => unsafe.payOut('ann', 'bob', 1, record));
    expect((await balances())[0]).toBeGreaterThan(80);
  });

  test('loses none where it begins the transaction itself', async () => {
    const { unsafe } = await start();
    await atOnce(20, () => unsafe.transfer('ann', 'bob', 1));
    expect(await balances()).toEqual([80, 120]);
  });
});

describe('the safe form', () => {
  test('makes each of 60 transfers in both directions', async () => {
    const { transfers } = await start();
    await atOnce(60, (i) =>
      i % 3 ? transfers.transfer('ann', 'bob', 2) : transfers.transfer('bob', 'ann', 1),
    );
    expect(await balances()).toEqual([40, 160]);
  });

  test('never overdraws', async () => {
    const { transfers } = await start();
    const statuses = await atOnce(20, () => statusOf(transfers.transfer('ann', 'bob', 30)));
    expect([tally(statuses), await balances()]).toEqual([{ ok: 3, 409: 17 }, [10, 190]]);
  });

  test('moves nothing for a bad amount, an unknown account, or to the same account', async () => {
    const { transfers } = await start();
    for (const cents of [-5, 0, 1.5, NaN]) {
      expect(await statusOf(transfers.transfer('ann', 'bob', cents))).toBe(400);
    }
    expect(await statusOf(transfers.transfer('ann', 'eve', 5))).toBe(404);
    await transfers.transfer('ann', 'ann', 5);
    expect(await balances()).toEqual([100, 100]);
  });

  test('refuses to join a transaction', async () => {
    const { transfers, db } = await start();
    const joined = db.withTransaction(() => transfers.transfer('ann', 'bob', 5));
    await expect(joined).rejects.toThrow(/already active/i);
    expect(await balances()).toEqual([100, 100]);
  });

  test('holds both locks until the commit', async () => {
    const { transfers, locks, stopBefore } = await start();
    const commit = stopBefore('beforeTransactionCommit');
    const transfer = transfers.transfer('ann', 'bob', 5);
    await commit.reached;
    for (const id of ['ann', 'bob']) expect(await locks.tryAcquire(['account', id])).toBeNull();
    commit.resume();
    await transfer;
  });

  test('rolls back if a lock is lost on the way', async () => {
    const { transfers, locks, events, stopBefore } = await start();
    const update = stopBefore('beforeQuery');
    const failure = failureOf(transfers.transfer('ann', 'bob', 5));
    await update.reached;
    events.on('lock.lost', update.resume);
    await locks.forceRelease(['account', 'bob']);
    expect([(await failure).code, await balances()]).toEqual(['LOCK_LOST', [100, 100]]);
  });

  test('erases no write if the locks are lost just before the commit', async () => {
    const { transfers, locks, stopBefore } = await start();
    const commit = stopBefore('beforeTransactionCommit');
    const stalled = failureOf(transfers.transfer('ann', 'bob', 60));
    await commit.reached;
    for (const id of ['ann', 'bob']) await locks.forceRelease(['account', id]);
    const rival = failureOf(transfers.transfer('ann', 'bob', 60));
    await until(someoneWaitsForARow);
    commit.resume();
    expect((await rival).message).toMatch(/could not serialize/);
    expect([(await stalled).code, await balances()]).toEqual(['LOCK_LOST', [40, 160]]);
  });
});
