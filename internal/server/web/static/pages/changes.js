// Shows what a sandbox changed in a project, as a tree of files with their differences, and lets a reviewer choose among them.
import { url } from "../api.js";
import { unified } from "../diff.js";
import { fill, h, paged } from "../dom.js";
import { count, sentence } from "../format.js";
import { attempt, card, fold, notice } from "../parts.js";
import { isGranted } from "./sequel.js";

// Larger changes start folded, and only what is opened is drawn.
const OPEN_FILES = 20, OPEN_FOLDERS = 100;
const IGNORED = "the project ignores it";
const LETTERS = { added: ["A", "good"], modified: ["M", "wait"], deleted: ["D", "bad"] };

const plain = ({ path, kind, left_out }) => ({ path, kind, ...(left_out && { left_out }) });
const keyOf = ({ path, left_out }) => `${Boolean(left_out)} ${path}`;

// A name may hold a line break, which must not pass for the start of another item.
const nameOf = (name) => h("code", /[\n\t]/.test(name) ? JSON.stringify(name) : name);

function lineCounts(items) {
  const [added, removed] = ["added", "removed"].map((key) => items.reduce((sum, item) => sum + (item[key] ?? 0), 0));
  return added + removed > 0 && h("span.counts", h("span.good", `+${added}`), " ", h("span.bad", `−${removed}`));
}

/** Splits the items below a prefix into its folders and its own files. A folder that holds only another is joined with it. */
function entriesOf(items, prefix) {
  const folders = new Map(), files = [];
  for (const item of items) {
    const end = item.path.startsWith('"') ? -1 : item.path.indexOf("/", prefix.length), name = item.path.slice(prefix.length, end + 1);
    if (end < 0) files.push({ name: item.path.slice(prefix.length), item });
    else (folders.get(name) ?? folders.set(name, []).get(name)).push(item);
  }
  const joined = [...folders].map(([name, inside]) => {
    const next = () => inside[0].path.slice(prefix.length + name.length).match(/^[^/]*\//)?.[0];
    while (next() && inside.every(({ path }) => path.startsWith(prefix + name + next()))) name += next();
    return { name, inside };
  });
  return [...joined, ...files];
}

/** Returns the view and, for the decision, what is chosen. `onchange` is set if the reader may choose. */
export function changesView(a, call, onchange) {
  const { changes, left_out: leftOut = [], more_left_out: more } = a.bound, all = [...changes, ...leftOut];
  const approved = new Set((a.edit ?? a.action).map(keyOf)), taken = new Set(all.filter((item) => approved.has(keyOf(item))));
  const boxes = new Map();

  function showTick(items, box) {
    const n = items.filter((item) => taken.has(item)).length;
    Object.assign(box, { checked: n === items.length, indeterminate: n > 0 && n < items.length });
  }
  function tick(name, items) {
    const oninput = ({ target }) => {
      for (const item of items) taken[target.checked ? "add" : "delete"](item);
      boxes.forEach(showTick);
      onchange();
    };
    const box = h("input", { type: "checkbox", "aria-label": `Apply ${name}`, oninput });
    boxes.set(box, items);
    showTick(items, box);
    return h("label.tick", box);
  }
  /** A row that opens to `draw`, if there is one. What opens is not indented, so a deep file's lines have the whole width. */
  function row({ path, items, depth = 0, label, draw, open }) {
    const below = h("div"), choosable = onchange && !items[0].conflict;
    function toggle() {
      opener.ariaExpanded = String(opener.ariaExpanded !== "true");
      below.hidden = opener.ariaExpanded !== "true";
      if (!below.firstChild) fill(below, draw());
    }
    const opener = draw ? h("button.opener", { type: "button", "aria-expanded": "false", onclick: toggle }, label) : h("span.opener", label);
    const fate = isGranted(a) && (items.some((item) => taken.has(item) && !item.conflict) ? items[0].left_out && "taken in" : "left out");
    if (open && draw) toggle();
    return h("div", h("div.tree-row", { style: { paddingLeft: `${Math.min(depth, 8) * 16}px` } },
      choosable && tick(path, items), opener, fate && h("span.kind", fate), lineCounts(items)), below);
  }
  function lines(item) {
    const shown = h("div.stack.lines", item.diff && unified(item.diff));
    if (item.omitted) attempt(shown, async () => fill(shown, unified(await (await call(url`/lines?path=${item.path}&left_out=${item.left_out ?? ""}`)).json())))();
    return shown;
  }
  function fileRow(item, name = item.path, depth = 0, open = all.length <= OPEN_FILES) {
    const [letter, tone] = LETTERS[item.kind] ?? LETTERS.modified;
    const note = [item.left_out !== IGNORED && item.left_out, !item.conflict && item.note?.replace(/(; )?its lines do not fit.*/, "")].filter(Boolean).join("; ");
    const label = [h(`abbr.letter.${tone}`, { title: item.kind }, letter), h("span", nameOf(name), note && h("small.muted", sentence(note)))];
    return row({ path: item.path, items: [item], depth, label, open, draw: (item.diff || item.omitted) && (() => lines(item)) });
  }
  function list(entries, draw) {
    const rows = h("div.tree");
    return [rows, paged(rows, entries, (entry) => draw(entry), 200, "files")];
  }
  function tree(items, prefix = "", depth = 0, open = items.length <= OPEN_FOLDERS) {
    return list(entriesOf(items, prefix), ({ name, item, inside }) => (item ? fileRow(item, name, depth) : row({
      path: prefix + name, items: inside, depth, open, draw: () => tree(inside, prefix + name, depth + 1, open),
      label: h("span", h("strong", nameOf(name)), h("span.muted", ` ${count(inside.length, "file")}`)),
    })));
  }

  const conflicts = changes.filter((item) => item.conflict), usual = changes.filter((item) => !item.conflict);
  const dangerous = leftOut.filter((item) => item.left_out !== IGNORED), ignored = leftOut.filter((item) => item.left_out === IGNORED);
  const known = new Set(all.map(keyOf)), parts = (a.edit ?? []).filter((item) => !known.has(keyOf(item))), files = h("div", tree(usual));
  function filter({ target }) {
    const text = target.value.trim().toLowerCase(), found = usual.filter(({ path }) => path.toLowerCase().includes(text));
    for (const box of boxes.keys()) if (files.contains(box)) boxes.delete(box);
    fill(files, found.length > 0 ? tree(found) : h("p.muted", "No changed file has that in its path."));
  }
  const view = [
    conflicts.length > 0 && card("Conflicts",
      notice("wait", `${count(conflicts.length, "file")} changed in the project while the sandbox ran. The project's version stays, whatever is decided here.`),
      list(conflicts, (item) => fileRow(item, item.path, 0, false))),
    dangerous.length > 0 && card("Dangerous files",
      notice("wait", "These could act outside the sandbox. Each is left out", onchange ? ", unless you tick it." : " unless a reviewer takes it in."), list(dangerous, (item) => fileRow(item))),
    usual.length > 0 && card(count(usual.length, "changed file"),
      a.status === "pending" && h("p.muted", onchange && "Untick a file or a folder to leave it out. ", "A file that has changed in the project meanwhile is left as it is."),
      usual.length > OPEN_FILES && h("input", { type: "search", "aria-label": "Find a file", placeholder: "Find a file", oninput: filter }), files),
    parts.length > 0 && card("Also taken in", list(parts, ({ path }) => h("div.tree-row", nameOf(path)))),
    (ignored.length > 0 || more) && card(null, fold(`Left out, since the project ignores ${ignored.length === 1 ? "it" : "them"}: ${count(ignored.length, "item")}`,
      () => [list(ignored, (item) => fileRow(item)), more && h("p.muted", `And ${more} more.`)], usual.length === 0)),
  ];
  return {
    view, read: () => all.filter((item) => taken.has(item)).map(plain),
    edited: () => taken.size !== changes.length || leftOut.some((item) => taken.has(item)),
    counts: () => ({ chosen: [...taken].filter((item) => !item.conflict).length, dangerous: dangerous.filter((item) => taken.has(item)).length }),
  };
}
