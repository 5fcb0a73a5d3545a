import { Injectable } from '@nestjs/common';
import { PassportStrategy } from '@nestjs/passport';
import { Strategy } from 'passport-local';
import { serve, sharedRedis } from '../rate-limit/support.js';
import { startProxy } from '../support/servers.js';
import { LoginController } from './generated/login.controller.js';
import { atOnce, tally } from './support.js';

const server = sharedRedis();

/** Two instances behind passport-local. `post` goes to each in turn. */
async function startLogin(redis = server, options = {}) {
  const database = { checked: 0, down: false };
  @Injectable()
  class Local extends PassportStrategy(Strategy) {
    constructor() {
      super({ usernameField: 'email' });
    }

    async validate(email, password) {
      if (database.down) throw new Error('ECONNREFUSED');
      database.checked++;
      return email.trim().toLowerCase() === 'ann@x.org' && password === 'right' && { email };
    }
  }
  const setup = { options, controllers: [LoginController], providers: [Local] };
  const apps = await atOnce(2, () => serve(redis, setup));
  let sent = 0;
  const post = async (body?, query = '') => {
    const headers = body && { 'content-type': 'application/json' };
    const request = { method: 'POST', headers, body: JSON.stringify(body) };
    return (await fetch(`${apps[sent++ % 2].url}/login${query}`, request)).status;
  };
  return { database, post };
}

const ann = (password) => ({ email: 'ann@x.org', password });

test('of 30 guesses at once, five are checked', async () => {
  const { post, database } = await startLogin();
  expect(tally(await atOnce(30, (i) => post(ann(`guess ${i}`))))).toEqual({ 401: 5, 429: 25 });
  expect([await post(ann('right')), database.checked]).toEqual([429, 5]);
});

test('one address gets 50 guesses over all accounts', async () => {
  const { post } = await startLogin();
  const statuses = await atOnce(55, (i) => post({ email: `${i}@x.org`, password: 'guess' }));
  expect(tally(statuses)).toEqual({ 401: 50, 429: 5 });
});

test('while Redis is down, no guess is checked', async () => {
  const proxy = await startProxy(server);
  const { post, database } = await startLogin(proxy, { timeout: 300 });
  proxy.refuse();
  expect([await post(ann('guess')), database.checked]).toEqual([503, 0]);
});

test('an email in the query, a list in the body, or no body at all, is a 400 and checks nothing', async () => {
  const { post, database } = await startLogin();
  const query = '?email=ann@x.org&password=guess';
  for (const body of [
    { email: ['a', 1] },
    { email: ['a', 2] },
    { email: {} },
    { email: 0 },
    { email: '' },
    {},
    undefined,
  ]) {
    expect(await post(body, query)).toBe(400);
  }
  expect(database.checked).toBe(0);
});

test('every spelling of an account shares its five tries', async () => {
  const { post, database } = await startLogin();
  const statuses = [];
  for (const email of [
    'ann@x.org',
    'Ann@x.org',
    'ANN@X.ORG',
    ' ann@x.org\n',
    'ａnn@x.org',
    'aNn@x.org',
  ]) {
    statuses.push(await post({ email, password: 'guess' }));
  }
  expect([statuses, database.checked]).toEqual([[401, 401, 401, 401, 401, 429], 5]);
  expect(await post({ email: 'bob@x.org', password: 'guess' })).toBe(401);
});

test('right passwords do not count: not 30 at once, nor during an outage of the database', async () => {
  const { post, database } = await startLogin();
  expect(await Promise.all(Array.from({ length: 30 }, () => post(ann('right'))))).toEqual(
    Array(30).fill(201),
  );
  database.down = true;
  for (let i = 0; i < 7; i++) expect(await post(ann('right'))).toBe(500);
  database.down = false;
  expect(await post(ann('right'))).toBe(201);
});
