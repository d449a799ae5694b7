// Shows JSON values to people who do not read JSON.
import { clipped, h, paged } from "./dom.js";
import { count } from "./format.js";
import { code } from "./highlight.js";
import { fold, table } from "./parts.js";

const MAX_COLUMNS = 10;
const OPEN_DEPTH = 3;

export const isNumber = (value) => typeof value === "number" || JSON.isRawJSON?.(value);
export const isRecord = (value) => typeof value === "object" && value !== null && !Array.isArray(value) && !isNumber(value);
export const asJSON = (value) => JSON.stringify(value, null, 2);
export const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value));

const sizeOf = (value) => (isRecord(value) ? Object.keys(value).length : Array.isArray(value) ? value.length : 0);

/** Takes a node's output out of the envelope that Input and Code nodes put round it, where that says nothing. */
export function essence(output) {
  const keys = isRecord(output) ? Object.keys(output).sort().join() : "";
  if (keys === "install,logs,result" && !output.logs) return output.result;
  if (!isRecord(output?.body) || sizeOf(output.headers) + sizeOf(output.query) > 0) return output;
  const repeated = { headers: {}, query: {}, body: output.body, ...output.body };
  return JSON.stringify(repeated) === JSON.stringify(output) ? output.body : output;
}

function scalar(value) {
  if (typeof value !== "string") return h("span.literal", JSON.stringify(value));
  if (value.trim().includes("\n")) return h("pre", clipped(value, 2000));
  return value ? h("span.text", clipped(value, 2000)) : h("span.muted", "(empty)");
}

/** A list of records is a table, a record a list of names, and what is deep is folded. */
export function data(value, depth = 0) {
  const size = sizeOf(value);
  if (size === 0) return scalar(value);
  if (depth >= OPEN_DEPTH) return fold(count(size, isRecord(value) ? "field" : "item"), () => code(asJSON(value), "json"));
  if (isRecord(value)) return record(value, depth);
  const step = depth === 0 ? 200 : 20;
  const columns = value.every(isRecord) ? [...new Set(value.flatMap(Object.keys))] : [];
  if (columns.length > 0 && columns.length <= MAX_COLUMNS) {
    const headings = columns.map((name) => (value.every((item) => isNumber(item[name] ?? 0)) ? ">" : " ") + name);
    return table(headings, value, (item) => columns.map((name) => Object.hasOwn(item, name) && data(item[name], OPEN_DEPTH)), step);
  }
  const list = h("ol.items");
  return [list, paged(list, value, (item) => h("li", data(item, depth + 1)), step)];
}

function record(value, depth) {
  const list = h("dl.record");
  const nested = (member) => (typeof member === "string" ? member.length > 200 || member.trim().includes("\n") : sizeOf(member) > 0);
  const row = ([name, member]) => h(nested(member) ? "div.nested" : "div", h("dt", name), h("dd", data(member, depth + 1)));
  return [list, paged(list, Object.entries(value), row, 25, "fields")];
}

// Text such as "150" keeps its quotes, or a change from the number would not show.
const isPlainText = (value) => typeof value === "string" && !/^(?:-?\d|"|(?:true|false|null|\[\]|\{\})$)/.test(value);

/** Lays a value out in lines, so that a change to it makes a readable difference. */
export function outline(value) {
  if (Array.isArray(value)) return value.map((item) => JSON.stringify(item)).join("\n");
  if (!isRecord(value)) return asText(value);
  const member = ([name, v]) =>
    typeof v === "string" && v.includes("\n") ? `${name}:\n  ${v.replaceAll("\n", "\n  ")}` : `${name}: ${isPlainText(v) ? v : asJSON(v)}`;
  return Object.entries(value).map(member).join("\n");
}
