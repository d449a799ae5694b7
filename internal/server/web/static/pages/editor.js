// Forms for changing an action. Each editor is {view, read}, and read throws if the form is not valid.
import { parse } from "../api.js";
import { asJSON, asText, isRecord } from "../data.js";
import { h, paged } from "../dom.js";
import { words } from "../format.js";
import { field, fold, textArea } from "../parts.js";

const MAX_EDITED = 500_000;

export function valueEditor(label, value, prose = false) {
  const text = typeof value === "string" ? value : asJSON(value);
  if (text.length > MAX_EDITED) return { view: h("p.muted", `${label} is too long to edit here. Use glovebox approvals edit.`), read: () => value };
  const rows = Math.min(18, Math.max(text.split("\n", 18).length, Math.ceil(text.length / 60)));
  const input = textArea({ value: text, rows: prose ? Math.max(6, rows) : rows, class: prose ? null : "mono" });
  const untouched = input.value; // a text area rewrites line ends
  function read() {
    if (input.value === untouched) return value;
    try {
      return typeof value === "string" ? input.value : parse(input.value);
    } catch (error) {
      throw new Error(`${label} must be a number, true, false or other JSON: ${error.message}`);
    }
  }
  return { view: field(label, input), read };
}

function recordEditor(record) {
  const editors = new Map(), view = h("div.stack"), entries = Object.entries(record);
  const draw = ([name, value]) => editors.set(name, valueEditor(words(name || " "), value)).get(name).view;
  return {
    view: [view, paged(view, entries, draw, 30, "fields")],
    read: () => Object.fromEntries(entries.map(([name, value]) => [name, editors.has(name) ? editors.get(name).read() : value])),
  };
}

function listEditor(items) {
  const editors = new Map(), dropped = new Set(), list = h("ul.keep");
  const brief = (item) => (item?.method && item.body ? [item.body] : isRecord(item) ? Object.values(item) : [item]).map(asText).join(" · ").slice(0, 200);
  const draw = (item, i) => h("li",
    h("input", { type: "checkbox", checked: true, "aria-label": `Keep item ${i + 1}`, oninput: ({ target }) => dropped[target.checked ? "delete" : "add"](i) }),
    fold(brief(item) || `Item ${i + 1}`, () => editors.set(i, isRecord(item) ? recordEditor(item) : valueEditor(`Item ${i + 1}`, item)).get(i).view));
  return {
    view: [h("p.muted", "Untick an item to leave it out, or open it to change it."), list, paged(list, items, draw, 200)],
    read: () => items.flatMap((item, i) => (dropped.has(i) ? [] : [editors.has(i) ? editors.get(i).read() : item])),
  };
}

export function editor(action) {
  if (Array.isArray(action)) return listEditor(action);
  return isRecord(action) ? recordEditor(action) : valueEditor("Text", action, true);
}
