import { bundleLua } from '../../scripts/bundle-lua.js';
import { redisBinary } from '../../scripts/redis-binary.js';
import { writeRecipes } from '../recipes/page.js';

export default function setUp() {
  bundleLua();
  writeRecipes();
  redisBinary();
}
