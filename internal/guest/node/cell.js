// Rewrites a notebook cell so that its names outlast it and can be declared again.
// Each becomes a property of the global object. Every line keeps its number.
'use strict';

// Node's own copy of the parser, which its REPL uses for the same purpose.
const acorn = {};
new Function('exports', 'module', process.binding('natives')['internal/deps/acorn/acorn/dist/acorn'] ?? '')(acorn, {});

// The global through which a rewritten cell reaches the harness.
const HELPER = '__cell';
const quote = JSON.stringify;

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
  visit(node, parent, inFunction);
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
    const part = code.slice(at, start) + text + blank(code.slice(start, end)).replace(new RegExp(`^ {0,${text.length}}`), '');
    at = Math.max(at, end);
    return part;
  });
  return parts.join('') + code.slice(at);
}

function importCall(node, code) {
  const bindings = node.specifiers.map(({ type, imported, local }) => [
    local.name, type === 'ImportNamespaceSpecifier' ? null : imported?.name ?? imported?.value ?? 'default',
  ]);
  const attributes = code.slice(node.source.end, node.end).replace(/^[^{]*|[^}]*$|[\r\n]/g, '');
  return `await ${HELPER}.bind(${node.source.raw}, ${quote(bindings)}${attributes && `, {with: ${attributes}}`});`;
}

// rewrite returns the names that a cell declares and the scripts that are now the cell, to be run in turn.
function rewrite(code) {
  const tree = parse(code);
  if (!tree) return { names: [], scripts: [code] };
  const names = [], edits = [], functions = [];
  const exported = (node) => node.declaration ?? node;
  const top = new Set(tree.body.map(exported));
  let awaits = false;

  function declare(node, parent) {
    const declared = node.declarations.flatMap(({ id }) => namesIn(id));
    const { start, kind } = node, end = node.declarations.at(-1).end;
    names.push(...declared);
    if (parent.init === node || parent.left === node) return edits.push([start, start + kind.length, '']);
    // A declaration has no value, and must not change that of the statement before it.
    edits.push([start, start + kind.length, '{let {} = ['], ...node.declarations.flatMap(({ id, init, start, end }) => (
      [[start, start, '('], [end, end, init || kind === 'var' || id.type !== 'Identifier' ? ')' : ' = undefined)']]
    )));
    edits.push([end, node.end, kind === 'const' ? `, ${HELPER}.lock(${quote(declared)})]}` : ']}']);
  }

  walk(tree, (node, parent, inFunction) => {
    const { type, start, end } = node;
    if (type === 'ImportExpression') edits.push([start, start + 'import'.length, `${HELPER}.import`]);
    if (type === 'MetaProperty' && node.meta.name === 'import') edits.push([start, end, `${HELPER}.meta`]);
    if (inFunction) return;
    awaits ||= node.await || ['AwaitExpression', 'ImportDeclaration', 'ReturnStatement'].includes(type);
    if (type === 'ImportDeclaration') {
      names.push(...node.specifiers.map(({ local }) => local.name));
      edits.push([start, end, importCall(node, code)]);
    } else if (type === 'ExportDefaultDeclaration' && !(node.declaration.id && /Declaration/.test(node.declaration.type))) {
      edits.push([start, start + /^export[^]*?default/.exec(code.slice(start, end))[0].length, ';exports.default ='], [end, end, ';']);
    } else if (/^Export.*Declaration/.test(type)) {
      edits.push([start, node.declaration?.start ?? end, ';']);
    } else if (type === 'VariableDeclaration' && (node.kind === 'var' || top.has(node) && /^(let|const)$/.test(node.kind))) {
      declare(node, parent);
    } else if (type === 'ClassDeclaration' && top.has(node) && node.id) {
      names.push(node.id.name);
      edits.push([start, start, `{let {} = [${node.id.name} = `], [end, end, ']}']);
    } else if (type === 'FunctionDeclaration' && top.has(node) && node.id) {
      names.push(node.id.name);
      functions.push(node);
    }
  });
  if (!awaits) return { names, scripts: [edited(code, edits)] };

  // The cell becomes a function's body. Its own functions must still be global, so they are a script of their own.
  const strict = tree.body.some(({ directive }) => directive === 'use strict') ? '"use strict";' : '';
  const gaps = [0, ...functions.flatMap(({ start, end }) => [start, end]), code.length];
  const moved = new Set(edits.filter(([at]) => functions.some(({ start, end }) => start < at && at < end)));
  const declarations = [...moved];
  for (let i = 0; i < gaps.length; i += 2) declarations.push([gaps[i], gaps[i + 1], '']);
  const body = edits.filter((edit) => !moved.has(edit)).concat(functions.map(({ start, end }) => [start, end, ';']));
  const last = tree.body.at(-1);
  if (last?.type === 'ExpressionStatement') {
    body.push([last.start, last.start, ';return (']);
    body.push([code[last.end - 1] === ';' ? last.end - 1 : last.end, last.end, ')']);
  }
  const scripts = [strict + edited(code, declarations), `(async () => {${strict}${edited(code, body).replace(/^#!/, '//')}\n})()`];
  return { names, scripts };
}

// exportValue makes a module export the value of its last expression under a name.
function exportValue(code, name) {
  const last = acorn.parse && parse(code)?.body.at(-1);
  if (last?.type !== 'ExpressionStatement') return code;
  const end = code[last.end - 1] === ';' ? last.end - 1 : last.end;
  return edited(code, [[last.start, last.start, `;export const ${name} = (`], [end, end, ')']]);
}

module.exports = { HELPER, rewrite, exportValue };
