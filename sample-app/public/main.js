import { drawSale } from './live.js';
import { setUpRush } from './rush.js';
import { setUpScenes } from './scenes.js';
import { setUpShop } from './shop.js';
import { keepFresh, onChange } from './store.js';

onChange(drawSale);
setUpShop();
setUpScenes();
setUpRush();
await keepFresh();
