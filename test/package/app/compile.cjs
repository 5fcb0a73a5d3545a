// Usage: node compile.cjs [tsc flags] files...
// Compiles with the app's own TypeScript. The package's declarations are checked in full, as they
// are without `skipLibCheck`; other packages answer for their own.
const ts = require('typescript');

const { options: flags, fileNames } = ts.parseCommandLine(process.argv.slice(2));
const { options } = ts.getParsedCommandLineOfConfigFile('tsconfig.json', flags, ts.sys);
const host = ts.createCompilerHost(options);
const program = ts.createProgram(fileNames, options, host);
const isOurs = ({ fileName }) => !/node_modules\/(?!nestjs-interlock\/dist)/.test(fileName);
const files = program.getSourceFiles().filter(isOurs);
const problems = files.flatMap((file) => ts.getPreEmitDiagnostics(program, file));
for (const file of files) program.emit(file);
console.log(problems.length > 0 ? ts.formatDiagnostics(problems, host) : 'passed');
