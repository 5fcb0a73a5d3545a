import { bundleLua } from '../../scripts/bundle-lua.js';
import { redisBinary } from '../../scripts/redis-binary.js';

export default function setUp() {
  bundleLua();
  redisBinary();
}
