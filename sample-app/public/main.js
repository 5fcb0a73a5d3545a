import { watchSale } from './live.js';
import { setUpRush } from './rush.js';
import { setUpShop } from './shop.js';

setUpShop();
setUpRush();
await watchSale();
