// Usage: node scripts/check-examples.js [page.md | source.ts]...
// Type-checks every `ts` block of the manual, and every `@example` in `lib/`, against the package.
//
// A block holds statements, or class members, or statements, a blank line and then members. It
// need not import a name from an earlier block of its page, from `test/docs/preludes/<page>.ts` or
// from `test/docs/preludes/shared.ts`. Members also find those names on `this`. An `@example` stands
// alone, and its prelude is `jsdoc.ts`. A block whose first line is `// name.ts` is a whole file.
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { basename, join, relative, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import ts from 'typescript';
import { bundleLua } from './bundle-lua.js';

/** @typedef {{ name?: ts.Node, namedBindings?: ts.Node, elements?: ts.Node[] }} Binder */

const root = fileURLToPath(new URL('..', import.meta.url));
const preludes = join(root, 'test/docs/preludes');
const configFile = ts.readJsonConfigFile(join(root, 'test/docs/tsconfig.examples.json'), (file) =>
  ts.sys.readFile(file),
);
const { options } = ts.parseJsonSourceFileConfigFileContent(
  configFile,
  ts.sys,
  join(root, 'test/docs'),
);

const FENCED = /^ *```(?:ts|typescript)\b.*\n([^]*?)^ *```/gm;
// It ends with its comment or at the next tag. Decorators start with a capital, and tags do not.
const TAGGED = /@example.*\n([^]*?)(?=^ *\*(?:\/| @[a-z]))/gm;

/** @param {string} file */
const isSource = (file) => file.endsWith('.ts');

function manual() {
  const docs = existsSync(join(root, 'docs')) ? readdirSync(join(root, 'docs')) : [];
  const pages = [...readdirSync(root), ...docs.map((name) => join('docs', name))];
  // The tutorial's blocks are whole files of an app, which `test/slow/tutorial.spec.ts` builds.
  return pages.filter((name) => /(?<!tutorial)\.md$/.test(name)).map((name) => join(root, name));
}

function library() {
  const files = readdirSync(join(root, 'lib'), { recursive: true, encoding: 'utf8' });
  return files.filter(isSource).map((name) => join(root, 'lib', name));
}

/** @param {string} page */
function blocksOf(page) {
  const text = readFileSync(page, 'utf8');
  return Array.from(text.matchAll(isSource(page) ? TAGGED : FENCED), ({ 1: code, index }) => ({
    code: isSource(page) ? code.replace(/^ *\* ?/gm, '') : code,
    firstLine: text.slice(0, index).split('\n').length + 1,
  }));
}

/** @param {string} code */
const parse = (code) => ts.createSourceFile('example.ts', code, ts.ScriptTarget.Latest);

/** @param {string} code */
const parses = (code) => !ts.transpileModule(code, { reportDiagnostics: true }).diagnostics?.length;

/**
 * Puts a class around the members, if there are any, without moving a line.
 * @param {string} code
 */
function withClass(code) {
  const starts = [0, ...Array.from(code.matchAll(/\n\n/g), ({ index }) => index + 2)];
  const wrapped = starts.map((at) => `${code.slice(0, at)}class Example { ${code.slice(at)}}`);
  return [code, ...wrapped.reverse()].find(parses) ?? code;
}

/**
 * The names that a node binds, such as the variables of a statement.
 * @param {ts.Node} node
 * @returns {string[]}
 */
function namesIn(node) {
  if (ts.isVariableStatement(node)) return node.declarationList.declarations.flatMap(namesIn);
  if (ts.isImportDeclaration(node)) return node.importClause ? namesIn(node.importClause) : [];
  if (ts.isConstructorDeclaration(node)) return node.parameters.flatMap(namesIn);
  if (ts.isIdentifier(node)) return [node.text];
  const { name, namedBindings, elements = [] } = /** @type {Binder} */ (node);
  return [name, namedBindings, ...elements].flatMap((part) => (part ? namesIn(part) : []));
}

/**
 * Makes a module of a block. `sources` maps each known name to its file, and gains the block's.
 * @param {string} code
 * @param {string} file
 * @param {Map<string, string>} sources
 */
function moduleOf(code, file, sources) {
  const text = withClass(code);
  const { statements } = parse(text);
  const own = new Set(statements.flatMap(namesIn));
  const wrapper = text === code ? undefined : statements.findLast(ts.isClassDeclaration);
  const members = new Set(wrapper?.members.flatMap(namesIn));
  /** @param {RegExp} pattern @param {Set<string>} taken */
  const known = (pattern, taken) =>
    [...new Set(text.match(pattern))].filter((name) => sources.has(name) && !taken.has(name));
  /** @param {string} name */
  const from = (name) => JSON.stringify(sources.get(name));
  const imports = known(/\w+/g, own).map((name) => `import { ${name} } from ${from(name)};`);
  const fields = known(/(?<=this\.)\w+/g, members).map(
    (name) => `${name}: typeof import(${from(name)}).${name};`,
  );
  /** @param {ts.Statement} node */
  const exported = (node) =>
    ts.canHaveModifiers(node) && ts.getModifiers(node)?.[0]?.kind === ts.SyntaxKind.ExportKeyword;
  const rest = statements.filter((node) => !exported(node)).flatMap(namesIn);
  for (const name of own) sources.set(name, file);
  const self = text === code ? '' : `interface Example { ${fields.join(' ')} }`;
  return `${imports.join(' ')}${self}${text}\nexport { ${[...new Set(rest)].join(', ')} };`;
}

/** @type {Map<string, { page: string, firstLine: number, text: string }>} */
const examples = new Map();
const host = ts.createCompilerHost(options);
/** @type {Map<string, ts.SourceFile | undefined>} */
const parsed = new Map();
const getSourceFile = host.getSourceFile.bind(host);
/** @param {string} file */
host.fileExists = (file) => examples.has(file) || ts.sys.fileExists(file);
/** @param {string} file */
host.readFile = (file) => examples.get(file)?.text ?? ts.sys.readFile(file);
/** @type {ts.CompilerHost['getSourceFile']} */
host.getSourceFile = (file, ...rest) => {
  if (!parsed.has(file)) parsed.set(file, getSourceFile(file, ...rest));
  return parsed.get(file);
};

/**
 * @param {ts.Program} program
 * @param {string} file
 * @returns {[name: string, file: string][]}
 */
function exportsOf(program, file) {
  const checker = program.getTypeChecker();
  const source = program.getSourceFile(file);
  const symbol = source && checker.getSymbolAtLocation(source);
  if (!symbol) throw new Error(`${file} is not a module.`);
  return checker.getExportsOfModule(symbol).map(({ name }) => [name, file]);
}

/** @param {ts.Diagnostic} problem */
function describe({ file, start = 0, messageText }) {
  const message = ts.flattenDiagnosticMessageText(messageText, '\n');
  if (!file) return message;
  const { page = file.fileName, firstLine = 1 } = examples.get(file.fileName) ?? {};
  const line = firstLine + file.getLineAndCharacterOfPosition(start).line;
  return `${relative('.', page)}:${line}: ${message}`;
}

bundleLua();
const named = process.argv.slice(2).map((page) => resolve(page));
const pages = named.length > 0 ? named : [...manual(), ...library()];
/** @param {string} page */
const preludesOf = (page) =>
  ['shared', isSource(page) ? 'jsdoc' : basename(page, '.md').toLowerCase()]
    .map((name) => join(preludes, `${name}.ts`))
    .filter((file) => existsSync(file));
const preludeFiles = [...new Set(pages.flatMap(preludesOf))];
const prelude = ts.createProgram(preludeFiles, options, host);

for (const page of pages) {
  const given = () => new Map(preludesOf(page).flatMap((file) => exportsOf(prelude, file)));
  const ofPage = isSource(page) ? undefined : given();
  for (const { code, firstLine } of blocksOf(page)) {
    const name = /^\/\/ ([\w.-]+\.ts)\n/.exec(code)?.[1];
    const file = join(preludes, name ?? `example-${examples.size}.ts`);
    const text = name ? code : moduleOf(code, file, ofPage ?? given());
    examples.set(file, { page, firstLine, text });
  }
}

/** @param {string[]} files */
function problemsIn(files) {
  const program = ts.createProgram(files, options, host);
  return files
    .map((file) => program.getSourceFile(file))
    .flatMap((file) => [
      ...program.getSyntacticDiagnostics(file),
      ...program.getSemanticDiagnostics(file),
    ]);
}

// An example that adds to the package's types would do so for all that are compiled with it.
const alone = [...examples].flatMap(([file, { text }]) =>
  /declare module/.test(text) ? file : [],
);
const together = [...preludeFiles, ...examples.keys()].filter((file) => !alone.includes(file));
const problems = [together, ...alone.map((file) => [file])].flatMap(problemsIn);
for (const problem of problems) console.error(describe(problem));
console.log(`${examples.size} examples, ${problems.length} errors`);
process.exitCode = problems.length > 0 ? 1 : 0;
