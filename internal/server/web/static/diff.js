// Shows how two texts differ: by lines, and within a changed line by words.
import { h, paged } from "./dom.js";

const MAX_CELLS = 4_000_000;
const CONTEXT = 3;

/** Returns runs of [sign, items], where the sign is " ", "-" or "+". */
function compare(a, b, maxCells) {
  let head = 0, tail = 0;
  const shorter = Math.min(a.length, b.length);
  while (head < shorter && a[head] === b[head]) head++;
  while (head + tail < shorter && a.at(-1 - tail) === b.at(-1 - tail)) tail++;
  const x = a.slice(head, a.length - tail), y = b.slice(head, b.length - tail);
  const middle = align(x, y, (x.length + 1) * (y.length + 1) > maxCells ? byPresence(x, y) : byLongestCommon(x, y));
  return [[" ", a.slice(0, head)], ...middle, [" ", a.slice(a.length - tail)]].filter(([, items]) => items.length);
}

/** A guide for lists that are too long to search. An item that has moved can make the difference longer than it need be. */
function byPresence(x, y) {
  const inX = new Set(x), inY = new Set(y);
  return (i, j) => !inY.has(x[i]) || inX.has(y[j]);
}

/** A guide that keeps the longest common subsequence. */
function byLongestCommon(x, y) {
  const width = y.length + 1, common = new Uint16Array((x.length + 1) * width);
  for (let i = x.length - 1; i >= 0; i--) {
    for (let j = y.length - 1; j >= 0; j--) {
      const at = i * width + j;
      common[at] = x[i] === y[j] ? common[at + width + 1] + 1 : Math.max(common[at + width], common[at + 1]);
    }
  }
  return (i, j) => common[(i + 1) * width + j] >= common[i * width + j + 1];
}

/** Where x[i] and y[j] differ, the guide says whether x[i] was removed, or else y[j] added. */
function align(x, y, isRemoved) {
  const runs = [];
  const add = (sign, item) => (runs.at(-1)?.[0] === sign ? runs.at(-1)[1].push(item) : runs.push([sign, [item]]));
  for (let i = 0, j = 0; i < x.length || j < y.length; ) {
    if (x[i] === y[j]) add(" ", x[i++], j++);
    else if (j === y.length || (i < x.length && isRemoved(i, j))) add("-", x[i++]);
    else add("+", y[j++]);
  }
  return runs;
}

/** A line, with the words marked that its counterpart lacks. */
function marks(line, other, tag) {
  if (other === undefined || line.length + other.length > 20_000) return h(`${tag}.whole`, line);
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

function row({ sign, text, other, skipped, remark, numbers }) {
  const line = (kind, content) => h(`div.line${kind}`, numbers?.map((n) => h("span.number-of-line", n ?? "")), h("code", content));
  if (skipped || remark !== undefined) return line(".skipped", remark ?? `${skipped} unchanged lines`);
  if (sign === " ") return line("", text);
  return sign === "-" ? line(".removed", marks(text, other, "del")) : line(".added", marks(text, other, "ins"));
}

/** Gives each row its line's number before and after. A row with `starts` sets them. */
function numbered(rows) {
  let before = 1, after = 1;
  for (const one of rows) {
    [before, after] = one.starts ?? [before + (one.skipped ?? 0), after + (one.skipped ?? 0)];
    one.numbers = one.sign ? [one.sign === "+" ? null : before++, one.sign === "-" ? null : after++] : [null, null];
  }
  return rows;
}

function draw(rows) {
  const block = h("div.code.diff");
  return [block, paged(block, rows, row, 300, "lines")];
}

export function diff(before, after, { numbers = false } = {}) {
  const ended = [before, after].every((text) => !text || text.endsWith("\n"));
  const lines = (text) => (text ? text.split("\n").slice(0, ended ? -1 : undefined) : []);
  const rows = rowsOf(compare(lines(before), lines(after), MAX_CELLS));
  return draw(numbers ? numbered(rows) : rows);
}

/** Shows the hunks of a unified diff that the server has made. */
export function unified(text) {
  const rows = text.replace(/\n$/, "").split("\n").map((line) => {
    const hunk = line.match(/^@@ -(\d+)(?:,\d+)? \+(\d+)/);
    return /^[-+ ]/.test(line) ? { sign: line[0], text: line.slice(1) } : { remark: hunk ? "⋯" : line, starts: hunk?.slice(1).map(Number) };
  });
  // As many added lines as the removed ones before them are taken for their new forms.
  const signs = rows.map(({ sign = "." }) => sign).join("");
  for (const { 1: removed, 2: added = "", index } of signs.matchAll(/(-+)(\++)?/g)) {
    for (let i = index, n = removed.length; n === added.length && i < index + n; i++) [rows[i].other, rows[i + n].other] = [rows[i + n].text, rows[i].text];
  }
  // The top of a file needs no sign that lines are left out.
  return draw(rows.some((one) => one.starts) ? numbered(rows).filter((one, i) => i > 0 || !(Math.max(...(one.starts ?? [2])) <= 1)) : rows);
}
