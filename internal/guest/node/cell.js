// Rewrites a notebook cell so that its names outlast it and can be declared again.
// Each becomes a property of the global object. Every line keeps its number.
'use strict';

// Node's own copy of the parser, which its REPL uses for the same purpose.
const acorn = {};
new Function('exports', 'module', process.binding('natives')['internal/deps/acorn/acorn/dist/acorn'] ?? '')(acorn, {});

// The global through which a rewritten cell reaches the harness.
const HELPER = '__cell';
const quote = JSON.stringify;
// Node itself uses its globals, so a cell that declares URL or setTimeout gets a variable whose name has this added.
const SUFFIX = '$cell';
const builtIn = new Set(Object.getOwnPropertyNames(globalThis)), renamed = new Set();
const ownName = (name) => (renamed.has(name) ? name + SUFFIX : name);

// parse returns nothing for code that is wrong, so that Node can say why in its own words.
function parse(code) {
  if (!acorn.parse) throw new Error(`Node ${process.version} has no parser to lend, which notebook cells need`);
  const options = { ecmaVersion: 'latest', allowAwaitOutsideFunction: true, allowReturnOutsideFunction: true, allowHashBang: true };
  for (const sourceType of ['script', 'module']) {
    try {
      return acorn.parse(code, { ...options, sourceType });
    } catch (error) {
      if (!(error instanceof SyntaxError)) throw error;
    }
  }
}

function walk(node, visit, parent, inFunction) {
  if (visit(node, parent, inFunction) === false) return;
  const within = inFunction || /Function|StaticBlock/.test(node.type);
  for (const child of Object.values(node).flat()) {
    if (typeof child?.type === 'string') walk(child, visit, node, within);
  }
}

function namesIn(pattern) {
  if (!pattern) return [];
  if (pattern.type === 'Identifier') return [pattern.name];
  return (pattern.elements ?? pattern.properties ?? [pattern.argument ?? pattern.left ?? pattern.value]).flatMap(namesIn);
}

const blank = (text) => text.replace(/[^\r\n\u2028\u2029]/g, ' ');

// An edit is a start, an end and the text for that place. Insertions at one place keep their order, and come first.
function edited(code, edits) {
  let at = 0;
  const parts = edits.sort((a, b) => a[0] - b[0] || a[1] - b[1]).map(([start, end, text]) => {
    const part = code.slice(at, start) + text + blank(code.slice(start, end)).replace(/^ +/, (spaces) => spaces.slice(text.length));
    at = Math.max(at, end);
    return part;
  });
  return parts.join('') + code.slice(at);
}

function importCall(node, code) {
  const bindings = node.specifiers.map(({ type, imported, local }) => [
    ownName(local.name), type === 'ImportNamespaceSpecifier' ? null : imported?.name ?? imported?.value ?? 'default',
  ]);
  const attributes = code.slice(node.source.end, node.end).replace(/^[^{]*|[^}]*$|[\r\n]/g, '');
  return `await ${HELPER}.bind(${node.source.raw}, ${quote(bindings)}${attributes && `, {with: ${attributes}}`});`;
}

// renames changes a name in every scope, so that what hides what stays the same.
function renames(tree) {
  const edits = new Map();
  walk(tree, (node, parent) => {
    if (node.source && node.type !== 'ImportExpression' || node.type === 'ExportSpecifier') return false;
    const { name, end } = node.shorthand ? node.key : node;
    const isProperty = parent && !parent.computed && (parent.key === node || parent.property === node);
    if (!renamed.has(name) || isProperty || node.type === 'PrivateIdentifier' || edits.has(end)) return;
    edits.set(end, [end, end, node.shorthand ? `: ${ownName(name)}` : SUFFIX]);
  });
  return [...edits.values()];
}

// survey finds the statements whose names must become global, and what the cell needs.
function survey(tree) {
  const top = new Set(tree.body.map((node) => node.declaration ?? node));
  const found = { declarations: [], special: [], isModule: false, returns: false };
  walk(tree, (node, parent, inFunction) => {
    const { type, kind } = node;
    if (/^(Import(Expression|Declaration)|Export.*Declaration)/.test(type) || node.meta?.name === 'import') found.special.push(node);
    if (inFunction) return;
    found.isModule ||= node.await || /^(AwaitExpression|ImportDeclaration|Export)/.test(type);
    found.returns ||= type === 'ReturnStatement';
    if (type === 'ImportDeclaration') {
      found.declarations.push({ node, names: node.specifiers.map(({ local }) => local.name) });
    } else if (type === 'VariableDeclaration' && (kind === 'var' || top.has(node) && /^(let|const)$/.test(kind))) {
      found.declarations.push({ node, names: node.declarations.flatMap(({ id }) => namesIn(id)), inLoop: [parent.init, parent.left].includes(node) });
    } else if (/^(Class|Function)Declaration/.test(type) && top.has(node) && node.id) {
      found.declarations.push({ node, names: [node.id.name] });
    }
  });
  return found;
}

// asAssignments keeps a declaration without a value, so that it does not change that of the statement before it.
function asAssignments({ node, names, inLoop }) {
  const { type, kind, start, end } = node;
  if (type === 'ClassDeclaration') {
    const name = ownName(names[0]);
    return [[start, start, `{let {} = [${name} = `], [end, end, `, ${HELPER}.name(${name}, ${quote(names[0])})]}`]];
  }
  if (type !== 'VariableDeclaration') return [];
  if (inLoop) return [[start, start + kind.length, '']];
  return [
    [start, start + kind.length, '{let {} = ['],
    ...node.declarations.flatMap((one) => [[one.start, one.start, '('], [one.end, one.end, one.init || kind === 'var' ? ')' : ' = void 0)']]),
    [node.declarations.at(-1).end, end, kind === 'const' ? `, ${HELPER}.lock(${quote(names.map(ownName))})]}` : ']}'],
  ];
}

function withoutModuleSyntax(node, code) {
  const { type, start, end, declaration } = node;
  if (type === 'ImportExpression') return [[start, start + 'import'.length, `${HELPER}.import`]];
  if (type === 'MetaProperty') return [[start, end, `${HELPER}.meta`]];
  if (type === 'ExportDefaultDeclaration' && !(declaration.id && /Declaration/.test(declaration.type))) {
    return [[start, start + /^export[^]*?default/.exec(code.slice(start, end))[0].length, ';exports.default ='], [end, end, ';']];
  }
  return [[start, declaration?.start ?? end, ';']];
}

const endOfExpression = (statement, code) => (code[statement.end - 1] === ';' ? statement.end - 1 : statement.end);

// rewrite returns the scripts that are now the cell, to be run in turn, and the globals that
// it declares. Those that are hoisted can be read before their declaration has run.
function rewrite(code) {
  const tree = parse(code);
  if (!tree) return { globals: [], scripts: [code] };
  const { declarations, special, isModule, returns } = survey(tree);
  for (const name of declarations.flatMap(({ names }) => names)) if (builtIn.has(name)) renamed.add(name);
  const globals = declarations.flatMap(({ node, names }) => names.map((name) => (
    { name: ownName(name), hoisted: node.kind === 'var' || node.type === 'FunctionDeclaration' }
  )));
  const edits = [...renames(tree), ...declarations.flatMap(asAssignments), ...special.flatMap((node) => withoutModuleSyntax(node, code))];
  if (!isModule && !returns) return { globals, scripts: [edited(code, edits)] };

  // The cell becomes a function's body. Its own functions must still be global, so they are a script of their own.
  const functions = declarations.map(({ node }) => node).filter(({ type }) => type === 'FunctionDeclaration');
  const gaps = [0, ...functions.flatMap(({ start, end }) => [start, end]), code.length];
  const moved = new Set(edits.filter(([at]) => functions.some(({ start, end }) => start < at && at < end)));
  const hoisted = [...moved];
  for (let i = 0; i < gaps.length; i += 2) hoisted.push([gaps[i], gaps[i + 1], '']);
  const body = edits.filter((edit) => !moved.has(edit)).concat(functions.map(({ start, end }) => [start, end, ';']));
  const last = tree.body.at(-1);
  if (last?.type === 'ExpressionStatement') body.push([last.start, last.start, ';return ('], [endOfExpression(last, code), last.end, ')']);
  const strict = isModule || tree.body.some(({ directive }) => directive === 'use strict') ? '"use strict";' : '';
  const imports = special.filter(({ type }) => type === 'ImportDeclaration').map((node) => importCall(node, code)).join('');
  return { globals, scripts: [strict + edited(code, hoisted), `(async () => {${strict}${imports}${edited(code, body).replace(/^#!/, '//')}\n})()`] };
}

// exportValue makes a module export the value of its last expression under a name.
function exportValue(code, name) {
  const last = acorn.parse && parse(code)?.body.at(-1);
  if (last?.type !== 'ExpressionStatement') return code;
  const end = endOfExpression(last, code);
  return edited(code, [[last.start, last.start, `;export const ${name} = (`], [end, end, ')']]);
}

module.exports = { HELPER, rewrite, exportValue };
