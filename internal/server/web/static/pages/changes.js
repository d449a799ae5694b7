// Shows what a sandbox changed in a project, and lets a reviewer choose among that.
import { unified } from "../diff.js";
import { h, paged } from "../dom.js";
import { fold } from "../parts.js";

const plain = ({ path, kind, left_out }) => ({ path, kind, ...(left_out && { left_out }) });

// A name may hold a line break, which must not pass for the start of another item.
const nameOf = ({ path }) => h("code", /[\n\t]/.test(path) ? JSON.stringify(path) : path);

function label(item) {
  const notes = [(item.added || item.removed) && `+${item.added ?? 0} −${item.removed ?? 0}`, item.note, item.left_out].filter(Boolean);
  return [`${item.kind} `, nameOf(item), notes.length > 0 && h("span.muted", ` ${notes.join("; ")}`)];
}

const entry = (item, open) => (item.diff ? fold(label(item), () => unified(item.diff), open) : h("div", label(item)));

function list(items, open) {
  const all = h("div.folds");
  return [all, paged(all, items, (item, i) => entry(item, open && i < 20), 100, "files")];
}

export function showChanges(a) {
  const { changes, left_out: leftOut = [], more_left_out: more } = a.bound;
  return [
    a.status === "edited" && [h("h3", "Approved"), list(a.edit.map(({ path, kind }) => ({ path, kind: kind ?? "" })), false), h("h3", "Asked")],
    list(changes, true),
    leftOut.length > 0 && [h("h3", "Left out, unless taken in"), list(leftOut, false), more && h("p.muted", `And ${more} more.`)],
  ];
}

/** An editor, as editor.js makes them. */
export function chooser({ bound: { changes, left_out: leftOut = [] } }) {
  const items = [...changes, ...leftOut], taken = new Set(changes), all = h("ul.keep");
  const draw = (item) => h("li",
    h("input", { type: "checkbox", checked: taken.has(item), "aria-label": `Apply ${item.path}`, oninput: ({ target }) => taken[target.checked ? "add" : "delete"](item) }),
    entry(item, false));
  return {
    view: [h("p.muted", "Untick a file to leave it out. Tick one that is left out to take it in."), all, paged(all, items, draw, 200, "files")],
    read: () => items.filter((item) => taken.has(item)).map(plain),
  };
}
