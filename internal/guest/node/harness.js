// Runs JavaScript as `node script.js` would, and reports what stdout cannot
// carry. It speaks to the init as glovebox_worker.py does.
'use strict';
const fs = require('fs');
const Module = require('module');
const path = require('path');
const url = require('url');
const util = require('util');
const vm = require('vm');

const [JOBS, REPORTS, DONE] = [60, 61, 62];
const DONE_MARK = Buffer.from('\0done\0');
const LARGEST_REPORT = 8 << 20;
const MODULE_SYNTAX = /import statement|import\.meta|token 'export'|await is only valid/;
const COPY = '.copy.mjs';
const importModuleDynamically = vm.constants?.USE_MAIN_CONTEXT_DEFAULT_LOADER;
const VALUE = '__value';
const SOURCE_MAP = '\n//# sourceMappingURL=data:application/json;base64,';

// The source map of each piece of code that was TypeScript, by its name in a traceback.
const sourceMaps = new Map();
// The globals that a cell has declared, and has yet to give a value.
const unset = new Set();
let keep = false;
let notebook = false;
let status = 0;

function readExactly(size) {
  const data = Buffer.alloc(size);
  for (let at = 0; at < size; ) at += fs.readSync(JOBS, data, at, size - at) || process.exit(0);
  return data;
}

function unpack(data) {
  const fields = [];
  for (let at = 0; at < data.length; ) {
    const end = at + 4 + data.readUInt32BE(at);
    fields.push(data.toString('utf8', at + 4, end));
    at = end;
  }
  return fields;
}

function report(kind, json) {
  fs.writeFileSync(REPORTS, `\n{"${kind}":${json}}\n`);
}

function show(value) {
  if (value !== undefined && typeof value?.unref !== 'function') { // timers and servers are no answer
    report('display', JSON.stringify({ 'text/plain': util.inspect(value), ...(notebook && { 'application/vnd.glovebox.value': 'true' }) }));
  }
}

// This file is in a folder of the home.
const OWN_FOLDERS = new RegExp(`(file://)?(/workspace|${path.dirname(__dirname)})/`, 'g');
const shortName = (text) => text.replace(OWN_FOLDERS, '');

function originalPlace(place, name, line, column) {
  const entry = sourceMaps.has(name) && new Module.SourceMap(JSON.parse(sourceMaps.get(name))).findEntry(line - 1, column - 1);
  return entry?.originalLine >= 0 ? `${name}:${entry.originalLine + 1}:${entry.originalColumn + 1}` : place;
}

// javaScript takes the types out of code, unless the supervisor has had that done.
function javaScript(file, syntax, code) {
  if (syntax === 'typescript') {
    if (!Module.stripTypeScriptTypes) throw new Error(`TypeScript needs Node 22.13 or later unless Glovebox runs on Linux; this is ${process.version}`);
    return Module.stripTypeScriptTypes(code);
  }
  const at = syntax === 'compiled' ? code.lastIndexOf(SOURCE_MAP) : -1;
  if (at < 0) return code;
  sourceMaps.set(shortName(file), Buffer.from(code.slice(at + SOURCE_MAP.length), 'base64'));
  return code.slice(0, at);
}

// evaluateCell runs code whose names later cells can use. Types is whether an import may name what exists only as a type.
function evaluateCell(file, base, code, types) {
  const cell = require('./cell.js');
  const importer = new Module(base);
  importer._compile('module.exports = (name, options) => import(name, options)', base);
  const define = (name, property) => Reflect.defineProperty(globalThis, name, { configurable: true, enumerable: true, ...property });
  const lock = (names) => names.forEach((name) => {
    const value = globalThis[name];
    define(name, { get: () => value, set() { throw new TypeError('Assignment to constant variable.'); } });
  });
  async function bind(source, bindings, options) {
    const exported = await importer.exports(source, options);
    for (const [local, name] of bindings) {
      if (name !== null && !(name in exported) && !types) throw new SyntaxError(`The requested module '${source}' does not provide an export named '${name}'`);
      globalThis[local] = name === null ? exported : exported[name];
    }
    lock(bindings.map(([local]) => local));
  }
  const rename = (made, value) => typeof made.name === 'string' && made.name.startsWith(value + '$') && Object.defineProperty(made, 'name', { value });
  const meta = { url: url.pathToFileURL(base).href, filename: base, dirname: path.dirname(base) };
  define(cell.HELPER, { enumerable: false, value: { lock, bind, meta, name: rename, import: importer.exports } });

  const { globals, scripts } = cell.rewrite(code);
  const compiled = scripts.map((script) => new vm.Script(script, { filename: file, importModuleDynamically }));
  for (const { name, hoisted } of globals) {
    const set = (value) => { unset.delete(name); define(name, { writable: true, value }); };
    const hasValue = Object.hasOwn(globalThis, name) && !unset.has(name);
    if (hasValue || hoisted) {
      set(hasValue ? globalThis[name] : undefined);
    } else {
      unset.add(name);
      define(name, { set, get() { throw new ReferenceError(`Cannot access '${name}' before initialization`); } });
    }
  }
  return compiled.map((script) => script.runInThisContext({ breakOnSigint: true, displayErrors: false })).at(-1);
}

function fail(error) {
  const known = util.types.isNativeError(error);
  const traceback = util.inspect(error).split('\n')
    .filter((line) => !/\/\.glovebox\/|^\s+at .*\bnode:/.test(line))
    .join('\n').replace(OWN_FOLDERS, '').split(COPY).join('')
    .replace(/(?<![^\s(])([^\s(]+):(\d+):(\d+)/g, originalPlace) + '\n'; // from a word's start, or a long one takes for ever
  const message = String(known ? error.message : util.inspect(error)).slice(0, 16384);
  report('error', JSON.stringify({ type: known ? String(error.name) : 'Error', message, traceback: traceback.slice(0, 16384) }));
  if (!notebook) process.stderr.write(traceback);
  status = 1;
  if (!keep) process.exit(1);
}

// evaluate returns the value of the last expression, and what the code exports.
async function evaluate(file, syntax, source, asMain) {
  const code = javaScript(file, syntax, source);
  const base = file.startsWith('/workspace/') ? file : path.join(notebook ? process.cwd() : '/workspace', path.basename(file));
  const script = new Module(file);
  const requireHere = Module.createRequire(base);
  if (asMain) requireHere.main = script;
  Object.assign(globalThis, { require: requireHere, module: script, exports: script.exports, __filename: file, __dirname: path.dirname(base) });
  process.argv = [process.execPath, file];
  if (keep && !file.endsWith('.mjs')) return [await evaluateCell(file, base, code, Boolean(syntax)), script.exports];

  let compiled;
  try {
    if (!/\.m[jt]s$/.test(file)) compiled = new vm.Script(code, { filename: file, importModuleDynamically });
  } catch (error) {
    if (error.message === 'Illegal return statement') { // legal in CommonJS, which is a function's body
      vm.compileFunction(code, [], { filename: file, importModuleDynamically }).call(script.exports);
      return [undefined, script.exports];
    }
    if (!MODULE_SYNTAX.test(error.message)) throw error;
  }
  if (compiled) {
    const value = compiled.runInThisContext({ displayErrors: false });
    return [value, script.exports];
  }
  const exported = await (file.endsWith('.mjs') && !syntax
    ? import(url.pathToFileURL(file))
    : importCopy(base + COPY, asMain ? require('./cell.js').exportValue(code, VALUE) : code));
  // It is not awaited: a rejection must stay unhandled, and an object with a then method unused.
  if (util.types.isPromise(exported[VALUE])) exported[VALUE].then(show);
  else show(exported[VALUE]);
  return [undefined, exported];
}

// Node takes only an .mjs file for a module, and relative imports need it in the
// workspace. It is removed once loaded and before it runs, so it is no output.
async function importCopy(file, code) {
  const inline = (source) => 'data:text/javascript,' + encodeURIComponent(source);
  const quote = JSON.stringify;
  const remove = inline(`import fs from 'node:fs'; fs.rmSync(${quote(file)})`);
  fs.writeFileSync(file, code);
  process.argv[1] = file; // a module compares it with import.meta.url to tell that it is the main one
  try {
    return await import(inline(`import ${quote(remove)}; export * from ${quote(url.pathToFileURL(file))}`));
  } finally {
    fs.rmSync(file, { force: true });
  }
}

async function run(file, syntax, params, code) {
  const [value, exported] = await evaluate(file, syntax, code, !params);
  if (params) {
    const main = exported?.main ?? vm.runInThisContext('typeof main === "function" ? main : undefined');
    if (typeof main !== 'function') throw new ReferenceError('the code was given params, so it must define main(params)');
    const result = JSON.stringify(await main(JSON.parse(params))) ?? 'null';
    if (Buffer.byteLength(result) > LARGEST_REPORT) throw new RangeError('main() returned over 8 MiB of JSON; write a file instead');
    report('result', result);
    return;
  }
  show(await value);
}

function next() {
  const job = unpack(readExactly(readExactly(4).readUInt32BE()));
  const [file, kept, syntax, params, code, ...env] = job;
  [keep, notebook] = [Boolean(kept), kept === 'notebook'];
  if (notebook) return require('./notebook.js').serve(job, JOBS, { unpack, evaluate, show, fail, sayDone });
  for (const pair of env) process.env[pair.slice(0, pair.indexOf('='))] = pair.slice(pair.indexOf('=') + 1);
  setImmediate(() => run(file, syntax, params, code).catch(fail));
}

function sayDone() {
  fs.writeSync(DONE, Buffer.of(...DONE_MARK, status || process.exitCode || 0));
  [status, process.exitCode] = [0, undefined];
}

function finish() {
  sayDone();
  next();
}

// A full pipe would otherwise queue output in memory, and lose it on exit.
for (const output of [process.stdout, process.stderr]) output._handle?.setBlocking(true);
// Node would warn of features that are this harness's choice and not the code's.
const { emitWarning } = process;
process.emitWarning = (warning, ...rest) => {
  if (!/USE_MAIN_CONTEXT_DEFAULT_LOADER|stripTypeScriptTypes/.test(warning)) emitWarning(warning, ...rest);
};
process.on('uncaughtException', (error) => process.listenerCount('uncaughtException') === 1 && fail(error));
next();
if (keep) {
  if (!notebook) process.on('beforeExit', finish).on('SIGINT', finish);
  // Node remembers for good that a package.json was missing, and would not find the package
  // once it is installed. So it looks only in the folders that have something of that name.
  const findPath = Module._findPath;
  Module._findPath = (request, folders, ...rest) => {
    const name = /^(@[^/]+\/)?[^./][^/]*/.exec(request)?.[0];
    const has = (folder) => ['', ...Object.keys(Module._extensions)].some((end) => fs.existsSync(path.join(folder, name + end)));
    return findPath(request, name && folders ? folders.filter(has) : folders, ...rest);
  };
}
