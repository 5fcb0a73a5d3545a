import { limitRows } from './limits.js';
import { lockRows } from './locks.js';
import { onceRows } from './once.js';
import { routeRows } from './routes.js';
import { scriptRows } from './scripts.js';
import { variantsOf } from './variants.js';

const plain = [...limitRows, ...lockRows, ...onceRows, ...scriptRows, ...routeRows];

export const rows = [...variantsOf(plain), ...plain];
