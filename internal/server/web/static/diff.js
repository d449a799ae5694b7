// Shows how two texts differ: by lines, and within a changed line by words.
import { h, paged } from "./dom.js";

const MAX_CELLS = 4_000_000;
const CONTEXT = 3;

/** Returns runs of [sign, items], where the sign is " ", "-" or "+". A middle too large to search counts as replaced. */
function compare(a, b, maxCells) {
  let head = 0, tail = 0;
  const shorter = Math.min(a.length, b.length);
  while (head < shorter && a[head] === b[head]) head++;
  while (head + tail < shorter && a.at(-1 - tail) === b.at(-1 - tail)) tail++;
  const x = a.slice(head, a.length - tail), y = b.slice(head, b.length - tail);
  const middle = (x.length + 1) * (y.length + 1) > maxCells ? [["-", x], ["+", y]] : align(x, y);
  return [[" ", a.slice(0, head)], ...middle, [" ", a.slice(a.length - tail)]].filter(([, items]) => items.length);
}

/** Aligns two lists on their longest common subsequence. */
function align(x, y) {
  const width = y.length + 1, common = new Uint16Array((x.length + 1) * width), runs = [];
  for (let i = x.length - 1; i >= 0; i--) {
    for (let j = y.length - 1; j >= 0; j--) {
      const at = i * width + j;
      common[at] = x[i] === y[j] ? common[at + width + 1] + 1 : Math.max(common[at + width], common[at + 1]);
    }
  }
  const add = (sign, item) => (runs.at(-1)?.[0] === sign ? runs.at(-1)[1].push(item) : runs.push([sign, [item]]));
  for (let i = 0, j = 0; i < x.length || j < y.length; ) {
    if (x[i] === y[j]) add(" ", x[i++], j++);
    else if (j === y.length || (i < x.length && common[(i + 1) * width + j] >= common[i * width + j + 1])) add("-", x[i++]);
    else add("+", y[j++]);
  }
  return runs;
}

/** A line, with the words marked that its counterpart lacks. */
function marks(line, other, tag) {
  if (other === undefined || line.length + other.length > 20_000) return h(tag, line);
  const split = (text) => text.match(/[\p{L}\p{N}_]+|[^]/gu) ?? [];
  return compare(split(line), split(other), MAX_CELLS / 16)
    .map(([sign, items]) => (sign === " " ? items.join("") : sign === "-" && h(tag, items.join(""))));
}

function rowsOf(runs) {
  return runs.flatMap(([sign, lines], n) => {
    if (sign !== " ") {
      const [otherSign, others] = runs[sign === "-" ? n + 1 : n - 1] ?? [];
      // With a line dropped or added too, pairing by position would mark words against the wrong line.
      const paired = otherSign !== " " && others?.length === lines.length;
      return lines.map((text, i) => ({ sign, text, other: paired ? others[i] : undefined }));
    }
    const rows = lines.map((text) => ({ sign, text }));
    const before = n > 0 ? CONTEXT : 0, skipped = rows.length - before - (n < runs.length - 1 ? CONTEXT : 0);
    if (skipped > 1) rows.splice(before, skipped, { skipped });
    return rows;
  });
}

function row({ sign, text, other, skipped }) {
  if (skipped) return h("div.line.skipped", h("code", `${skipped} unchanged lines`));
  if (sign === " ") return h("div.line", h("code", text));
  return sign === "-" ? h("div.line.removed", h("code", marks(text, other, "del"))) : h("div.line.added", h("code", marks(text, other, "ins")));
}

export function diff(before, after) {
  const ended = [before, after].every((text) => !text || text.endsWith("\n"));
  const lines = (text) => (text ? text.split("\n").slice(0, ended ? -1 : undefined) : []);
  const block = h("div.code.diff");
  return [block, paged(block, rowsOf(compare(lines(before), lines(after), MAX_CELLS)), row, 300, "lines")];
}

/** Shows the hunks of a unified diff that the server has made. */
export function unified(text) {
  const KINDS = { "+": ".added", "-": ".removed", " ": "" }, block = h("div.code.diff");
  const draw = (line) => (line[0] in KINDS ? h(`div.line${KINDS[line[0]]}`, h("code", line.slice(1))) : h("div.line.skipped", h("code", line)));
  return [block, paged(block, text.replace(/\n$/, "").split("\n"), draw, 300, "lines")];
}
