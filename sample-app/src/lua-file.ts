import { fileURLToPath } from 'node:url';

/** The path of a script in `lua/`, which is as far from `dist/` as it is from `src/`. */
export function luaFile(name: string): string {
  return fileURLToPath(new URL(`../lua/${name}.lua`, import.meta.url));
}
