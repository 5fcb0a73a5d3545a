// Turns each `lib/<feature>/lua/*.lua` into a string constant in `lib/<feature>/lua.generated.ts`,
// so that the package reads no files at run time. A line `--@include <path>` pulls in another file,
// once. Files in sub-folders of `lua/` are only ever included. The dashboard's page is bundled too.
import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { pageModule } from './bundle-page.js';

const lib = fileURLToPath(new URL('../lib', import.meta.url));

/**
 * @param {string} file
 * @param {Set<string>} seen
 * @returns {string[]}
 */
function expand(file, seen = new Set()) {
  if (seen.has(file)) return [];
  seen.add(file);
  return readFileSync(file, 'utf8')
    .split(/\r?\n/)
    .map((line) => line.trim())
    .flatMap((line) => {
      const [, included] = /^--@include (.+)$/.exec(line) ?? [];
      if (included) return expand(resolve(dirname(file), included), seen);
      return line === '' || line.startsWith('--') ? [] : [line];
    });
}

const LITERAL = String.raw`(?:-?\d[\d.e]*|'[^',]*')`;
const NAME = '[A-Z][A-Z_\\d]+';
const CONSTANTS = new RegExp(`^local (${NAME}(?:, ${NAME})*) = (${LITERAL}(?:, ${LITERAL})*)$`);
/** A string, or a name that is no field's. */
const TOKEN = /'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|(?<![\w.:])[A-Z]\w+\b(?! = )/g;

/**
 * Writes out each constant that is declared as `local NAME = literal`. Lua 5.1 has no constants: on
 * every call, Redis would allocate an upvalue for each one that a function uses.
 * @param {string[]} lines
 */
function inlineConstants(lines) {
  /** @type {Map<string, string>} */
  const literals = new Map();
  return lines.flatMap((line) => {
    const [, names, values] = CONSTANTS.exec(line) ?? [];
    if (!names) return line.replace(TOKEN, (token) => literals.get(token) ?? token);
    for (const [i, name] of names.split(', ').entries()) {
      const literal = `(${values.split(', ')[i]})`;
      if ((literals.get(name) ?? literal) !== literal) throw new Error(`${name} has two values.`);
      literals.set(name, literal);
    }
    return [];
  });
}

/** @param {string} file */
function constant(file) {
  const name = basename(file, '.lua').replaceAll('-', '_').toUpperCase();
  return `export const ${name}_LUA: string = ${JSON.stringify(inlineConstants(expand(file)).join('\n'))};\n`;
}

/** @param {string} target @param {string} text */
function write(target, text) {
  if (!existsSync(target) || readFileSync(target, 'utf8') !== text) writeFileSync(target, text);
}

export function bundleLua() {
  write(join(lib, 'dashboard', 'page.generated.ts'), pageModule());
  for (const feature of readdirSync(lib)) {
    const folder = join(lib, feature, 'lua');
    if (!existsSync(folder)) continue;
    const files = readdirSync(folder).filter((name) => name.endsWith('.lua'));
    const text = files.map((name) => constant(join(folder, name))).join('');
    write(join(lib, feature, 'lua.generated.ts'), text);
  }
}

if (process.argv[1] === fileURLToPath(import.meta.url)) bundleLua();
