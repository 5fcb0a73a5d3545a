// A row is one piece of work and its contestants. It may also set:
//   target        the ratio to the best rival that we aim for
//   callers       how many call at once (128), and `processes`, over which they are spread (1)
//   topology      'single', 'cluster' or 'quorum'
//   lengthen      a factor on the length of a round
//   beforeAll, beforeRound, keepsData    what is in Redis, which is otherwise emptied for each round
import { limitRows } from './limits.js';
import { lockRows } from './locks.js';
import { routeRows } from './routes.js';
import { scriptRows } from './scripts.js';

export const rows = [...limitRows, ...lockRows, ...scriptRows, ...routeRows];
