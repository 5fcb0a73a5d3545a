// Usage: node scripts/check-examples.js [page.md...]
// Type-checks every `ts` block of the manual against the package.
//
// A block holds statements, or class members, or statements, a blank line and then members. It
// need not import a name from an earlier block of its page, from `test/docs/preludes/<page>.ts` or
// from `test/docs/preludes/shared.ts`. Members also find those names on `this`.
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { basename, join, relative, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import ts from 'typescript';
import { bundleLua } from './bundle-lua.js';

const root = fileURLToPath(new URL('..', import.meta.url));
const preludes = join(root, 'test/docs/preludes');
const { options } = ts.getParsedCommandLineOfConfigFile(
  join(root, 'test/docs/tsconfig.examples.json'),
  {},
  ts.sys,
);

function manual() {
  const docs = existsSync(join(root, 'docs')) ? readdirSync(join(root, 'docs')) : [];
  const pages = [...readdirSync(root), ...docs.map((name) => join('docs', name))];
  return pages.filter((name) => name.endsWith('.md')).map((name) => join(root, name));
}

function blocksOf(page) {
  const text = readFileSync(page, 'utf8');
  const fenced = /^ *```(?:ts|typescript)\b.*\n([^]*?)^ *```/gm;
  return Array.from(text.matchAll(fenced), ({ 1: code, index }) => {
    return { code, firstLine: text.slice(0, index).split('\n').length + 1 };
  });
}

const parse = (code) => ts.createSourceFile('example.ts', code, ts.ScriptTarget.Latest);

/** Puts a class around the members, if there are any, without moving a line. */
function withClass(code) {
  const starts = [0, ...Array.from(code.matchAll(/\n\n/g), ({ index }) => index + 2)];
  const wrapped = starts.map((at) => `${code.slice(0, at)}class Example { ${code.slice(at)}}`);
  const valid = (text) => parse(text).parseDiagnostics.length === 0;
  return [code, ...wrapped.reverse()].find(valid) ?? code;
}

/** The names that a node binds, such as the variables of a statement. */
function namesIn(node) {
  if (ts.isVariableStatement(node)) return node.declarationList.declarations.flatMap(namesIn);
  if (ts.isImportDeclaration(node)) return node.importClause ? namesIn(node.importClause) : [];
  if (ts.isConstructorDeclaration(node)) return node.parameters.flatMap(namesIn);
  if (ts.isIdentifier(node)) return [node.text];
  return [node.name, node.namedBindings, ...(node.elements ?? [])].filter(Boolean).flatMap(namesIn);
}

/** Makes a module of a block. `sources` maps each known name to its file, and gains the block's. */
function moduleOf(code, file, sources) {
  const text = withClass(code);
  const { statements } = parse(text);
  const own = new Set(statements.flatMap(namesIn));
  const members = new Set(text === code ? [] : statements.at(-1).members.flatMap(namesIn));
  const known = (pattern, taken) =>
    [...new Set(text.match(pattern))].filter((name) => sources.has(name) && !taken.has(name));
  const from = (name) => JSON.stringify(sources.get(name));
  const imports = known(/\w+/g, own).map((name) => `import { ${name} } from ${from(name)};`);
  const fields = known(/(?<=this\.)\w+/g, members).map(
    (name) => `${name}: typeof import(${from(name)}).${name};`,
  );
  const exported = (node) => ts.getModifiers(node)?.[0]?.kind === ts.SyntaxKind.ExportKeyword;
  const rest = statements.filter((node) => !exported(node)).flatMap(namesIn);
  for (const name of own) sources.set(name, file);
  const self = text === code ? '' : `interface Example { ${fields.join(' ')} }`;
  return `${imports.join(' ')}${self}${text}\nexport { ${[...new Set(rest)].join(', ')} };`;
}

const examples = new Map();
const host = ts.createCompilerHost(options);
const parsed = new Map();
const getSourceFile = host.getSourceFile.bind(host);
host.fileExists = (file) => examples.has(file) || ts.sys.fileExists(file);
host.readFile = (file) => examples.get(file)?.text ?? ts.sys.readFile(file);
host.getSourceFile = (file, ...rest) => {
  if (!parsed.has(file)) parsed.set(file, getSourceFile(file, ...rest));
  return parsed.get(file);
};

function exportsOf(program, file) {
  const checker = program.getTypeChecker();
  const symbol = checker.getSymbolAtLocation(program.getSourceFile(file));
  return checker.getExportsOfModule(symbol).map(({ name }) => [name, file]);
}

function describe({ file, start, messageText }) {
  const { page = file.fileName, firstLine = 1 } = examples.get(file.fileName) ?? {};
  const line = firstLine + file.getLineAndCharacterOfPosition(start).line;
  return `${relative('.', page)}:${line}: ${ts.flattenDiagnosticMessageText(messageText, '\n')}`;
}

bundleLua();
const pages = process.argv[2] ? process.argv.slice(2).map((page) => resolve(page)) : manual();
const preludesOf = (page) =>
  ['shared', basename(page, '.md').toLowerCase()]
    .map((name) => join(preludes, `${name}.ts`))
    .filter((file) => existsSync(file));
const preludeFiles = [...new Set(pages.flatMap(preludesOf))];
const prelude = ts.createProgram(preludeFiles, options, host);

for (const page of pages) {
  const sources = new Map(preludesOf(page).flatMap((file) => exportsOf(prelude, file)));
  for (const { code, firstLine } of blocksOf(page)) {
    const file = join(preludes, `example-${examples.size}.ts`);
    examples.set(file, { page, firstLine, text: moduleOf(code, file, sources) });
  }
}

const files = [...preludeFiles, ...examples.keys()];
const program = ts.createProgram(files, options, host);
const problems = files
  .map((file) => program.getSourceFile(file))
  .flatMap((file) => [
    ...program.getSyntacticDiagnostics(file),
    ...program.getSemanticDiagnostics(file),
  ]);
for (const problem of problems) console.error(describe(problem));
console.log(`${examples.size} examples in ${pages.length} pages, ${problems.length} errors`);
process.exitCode = problems.length > 0 ? 1 : 0;
