// The code of docs/recipes.md, which is its only copy.
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';

const page = readFileSync(new URL('../../docs/recipes.md', import.meta.url), 'utf8');

/** @param {string} language */
const blocksOf = (language) =>
  Array.from(
    page.matchAll(new RegExp(`^\`\`\`${language}\n([^]*?)^\`\`\``, 'gm')),
    ([, code]) => code,
  );

/** The tables that the recipes create. */
export const SCHEMA = blocksOf('sql').join('');

/** The page's TypeScript, by the name of the file that each block gives in its first line. */
export const FILES = new Map(
  blocksOf('ts').map((code) => {
    const name = /^\/\/ ([\w.-]+\.ts)\n/.exec(code)?.[1];
    if (!name) throw new Error(`A recipe must start with the name of its file:\n${code}`);
    return [name, code];
  }),
);

/** Writes the files into `generated/`, from where the tests import them. */
export function writeRecipes() {
  const folder = new URL('generated/', import.meta.url);
  mkdirSync(folder, { recursive: true });
  for (const [name, code] of FILES) writeFileSync(new URL(name, folder), code);
}
