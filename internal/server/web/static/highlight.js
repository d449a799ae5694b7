// Colours code. Colour is only a help: every character is shown, whatever the rules make of it.
import { h, paged } from "./dom.js";

const MAX_HIGHLIGHTED = 200_000;

// A string that never closes runs to the end of its line or file, so no rule fails after a long scan.
const quoted = String.raw`"(?:[^"\\\n]|\\[^])*"?|'(?:[^'\\\n]|\\[^])*'?`;
const number = String.raw`\b\d[\w.]*`;
const anyOf = (list) => String.raw`\b(?:${list.replaceAll(" ", "|")})\b`;
const call = String.raw`\b[A-Za-z_]\w*(?=\()`;

const RULES = {
  python: {
    comment: String.raw`#[^\r\n]*`,
    string: String.raw`(?:\b[rbfuRBFU]{1,2})?(?:"""(?:\\[^]|[^])*?(?:"""|$)|'''(?:\\[^]|[^])*?(?:'''|$)|${quoted})`,
    keyword: anyOf("and as assert async await break class continue def del elif else except finally for from global if import in is lambda nonlocal not or pass raise return try while with yield"),
    number: `${number}|${anyOf("True False None")}`,
    call,
  },
  node: {
    comment: String.raw`//.*|/\*[^]*?(?:\*/|$)`,
    string: `${quoted}|\`(?:[^\`\\\\]|\\\\[^])*\`?`,
    keyword: anyOf("async await break case catch class const continue default delete do else export extends finally for from function if import in instanceof let new of return switch this throw try typeof var while yield"),
    number: `${number}|${anyOf("true false null undefined")}`,
    call,
  },
  sh: {
    comment: String.raw`(?<![^ \t\n])#[^\n]*`,
    string: String.raw`\\[^]|"(?:[^"\\]|\\[^])*"?|'[^']*'?`,
    keyword: anyOf("case do done elif else esac exit export fi for function if in local return set then until while"),
    call: String.raw`\$\{?\w+\}?`,
  },
  json: { call: String.raw`"[^"\\\n]*"(?=:)`, string: quoted, number: `${number}|${anyOf("true false null")}` },
};
Object.assign(RULES, { typescript: RULES.node, bash: RULES.sh });

function* tokens(source, language) {
  let end = 0;
  if (Object.hasOwn(RULES, language) && source.length <= MAX_HIGHLIGHTED) {
    const pattern = Object.entries(RULES[language]).map(([kind, rule]) => `(?<${kind}>${rule})`).join("|");
    for (const found of source.matchAll(new RegExp(pattern, "g"))) {
      yield [source.slice(end, found.index)];
      yield [found[0], Object.keys(found.groups).find((kind) => found.groups[kind])];
      end = found.index + found[0].length;
    }
  }
  yield [source.slice(end)];
}

function linesOf(source, language) {
  const lines = [[]];
  for (const [text, kind] of tokens(source.replaceAll("\r\n", "\n").replace(/\n$/, ""), language)) {
    text.split("\n").forEach((piece, i) => {
      if (i > 0) lines.push([]);
      if (piece) lines.at(-1).push([piece, kind]);
    });
  }
  return lines;
}

/** Numbered lines, which wrap, so that nothing hides past the right edge. */
export function code(source, language) {
  const block = h("div.code");
  const piece = ([text, kind]) => (kind ? h(`span.${kind}`, text) : text);
  const line = (pieces) => h("div.line", h("code", pieces.length > 500 ? pieces.map(([text]) => text).join("") : pieces.map(piece)));
  return [block, paged(block, linesOf(source, language), line, 1000, "lines")];
}

/** Shows a command with each argument in quotes on a line of its own, so that none can pass for two. */
export const command = (argv) => code(argv.map((argument) => JSON.stringify(argument)).join("\n"), "json");
