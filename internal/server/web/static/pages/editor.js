// Forms for changing a value field by field. Each editor is {view, read}, and read throws if the form is not valid.
import { parse } from "../api.js";
import { asJSON, asText, isNumber, isRecord } from "../data.js";
import { fill, h, paged } from "../dom.js";
import { words } from "../format.js";
import { field, fold, select, textArea } from "../parts.js";

const MAX_EDITED = 500_000;
const MAX_DEPTH = 3;

export const NUMBER = /^-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?$/;

// A phone's number keys have only the decimal sign of its language.
const NUMBER_KEYS = (1.5).toLocaleString().includes(".") ? "decimal" : null;

/** Marks a control while its value cannot be read. */
function checked(control, read) {
  return () => {
    control.ariaInvalid = "true";
    const value = read();
    control.ariaInvalid = null;
    return value;
  };
}

function numberEditor(label, value) {
  const input = h("input.mono", { value: asText(value), inputmode: NUMBER_KEYS, autocomplete: "off" });
  function read() {
    const text = input.value.trim();
    if (!NUMBER.test(text)) throw new Error(`${label} must be a number, such as 200.50, and "${text.slice(0, 40)}" is not one.`);
    return parse(text);
  }
  return { view: field(label, input), read: checked(input, read) };
}

export function valueEditor(label, value, prose = false) {
  if (isNumber(value)) return numberEditor(label, value);
  if (typeof value === "boolean") {
    const choice = select({}, [["true", "true"], ["false", "false"]], String(value));
    return { view: field(label, choice), read: () => choice.value === "true" };
  }
  const text = typeof value === "string" ? value : asJSON(value);
  if (text.length > MAX_EDITED) return { view: h("p.muted", `${label} is too long to edit here. Use the command line.`), read: () => value };
  const rows = Math.min(18, Math.max(text.split("\n", 18).length, Math.ceil(text.length / 60)));
  const input = textArea({ value: text, rows: prose ? Math.max(6, rows) : rows, class: prose ? null : "mono" });
  const untouched = input.value; // a text area rewrites line ends
  function read() {
    if (input.value === untouched) return value;
    try {
      return typeof value === "string" ? input.value : parse(input.value);
    } catch (error) {
      throw new Error(`${label} must be JSON: ${error.message}`);
    }
  }
  return { view: field(label, input), read: checked(input, read) };
}

/** `special` may give the editor of a member, by its name and value. */
export function recordEditor(record, special = () => null, depth = 1) {
  const editors = new Map(), view = h("div.fields"), entries = Object.entries(record);
  function editorOf(name, value) {
    const label = words(name.replace(/(?<=[a-z])[A-Z](?=[a-z])/g, (letter) => ` ${letter.toLowerCase()}`) || " ");
    if (!isRecord(value) || Object.keys(value).length === 0 || depth >= MAX_DEPTH) return valueEditor(label, value);
    const inner = recordEditor(value, undefined, depth + 1);
    return { view: h("fieldset", h("legend", label), inner.view), read: inner.read };
  }
  const draw = ([name, value]) => editors.set(name, special(name, value) ?? editorOf(name, value)).get(name).view;
  return {
    view: [view, paged(view, entries, draw, 30, "fields")],
    read: () => Object.fromEntries(entries.map(([name, value]) => [name, editors.has(name) ? editors.get(name).read() : value])),
  };
}

export const briefOf = (item) => (isRecord(item) ? Object.values(item) : [item]).map(asText).join(" · ");

const itemEditor = (item) => (isRecord(item) ? recordEditor(item) : valueEditor("Value", item));

export function listEditor(items, editorOf = itemEditor, brief = briefOf) {
  const editors = new Map(), dropped = new Set(), list = h("ul.keep");
  const title = (item, i) => brief(item).slice(0, 200) || `Item ${i + 1}`;
  function retitle({ currentTarget: row }, item, i) {
    try {
      fill(row.querySelector("summary"), title(editors.get(i)?.read() ?? item, i));
    } catch {
      // The title stays while a field is not valid.
    }
  }
  const draw = (item, i) => h("li", { oninput: (event) => retitle(event, item, i) },
    h("label.tick", h("input", { type: "checkbox", checked: true, "aria-label": `Keep item ${i + 1}`, oninput: ({ target }) => dropped[target.checked ? "delete" : "add"](i) })),
    fold(title(item, i), () => editors.set(i, editorOf(item)).get(i).view));
  function readItem(item, i) {
    try {
      return dropped.has(i) ? [] : [editors.has(i) ? editors.get(i).read() : item];
    } catch (error) {
      throw new Error(`Item ${i + 1}: ${error.message}`);
    }
  }
  return { view: [h("p.muted", "Untick an item to leave it out, or open it to change it."), list, paged(list, items, draw, 200)], read: () => items.flatMap(readItem) };
}
