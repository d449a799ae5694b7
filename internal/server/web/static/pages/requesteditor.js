// The form for changing an HTTP request. A body in JSON, or a form's, is changed field by field.
import { parse } from "../api.js";
import { asText, isRecord, outline } from "../data.js";
import { fill, h } from "../dom.js";
import { button, fold } from "../parts.js";
import { briefOf, recordEditor, valueEditor } from "./editor.js";

/** A text with credentials in it is a list of parts. */
const partsText = (value) => [value].flat().map((part) => (part.credential ? `$credentials.${part.credential}` : part)).join("");

const headerLines = (headers) => (headers ?? []).map(({ name, value }) => `${name}: ${asText(value)}`).join("\n");

/** Lays a request out in lines, for a difference. */
export const outlineRequest = ({ method, url, headers, body = "", ...others }) =>
  [`${method} ${asText(url)}`, headerLines(headers), Object.keys(others).length > 0 && outline(others), `\n${asText(body)}`].filter(Boolean).join("\n");

function readHeader(line) {
  const found = line.match(/^([^:\s]+):[ \t]*(.*)$/s);
  if (!found) throw new Error(`A header is written as "Name: value", and this is not: ${line.slice(0, 100)}`);
  return { name: found[1], value: found[2] };
}

function headersEditor(headers) {
  if (headers?.some(({ value }) => typeof value !== "string")) return valueEditor("Headers", headers);
  const lines = headerLines(headers), { view, read } = valueEditor("Headers", lines);
  return { view, read: () => (read() === lines ? headers : read().split("\n").filter((line) => line.trim()).map(readHeader)) };
}

/** Returns {fields, write} if the body can be written again from its fields with nothing lost. */
function fieldsOf({ body, headers }) {
  if (typeof body !== "string") return null;
  try {
    const fields = parse(body), strings = (text) => text.match(/"(?:[^"\\]|\\.)*"/g)?.length;
    // A name that comes twice would be lost, and leave fewer strings.
    return isRecord(fields) && strings(JSON.stringify(fields)) === strings(body) ? { fields, write: JSON.stringify } : null;
  } catch {
    const type = headers?.find(({ name }) => name.toLowerCase() === "content-type")?.value;
    const pairs = [...new URLSearchParams(body)], fields = Object.fromEntries(pairs), raw = body.split("&");
    if ((type && !type.includes("x-www-form-urlencoded")) || !raw.every((pair) => /^[\w.%[\]-]+=/.test(pair)) || Object.keys(fields).length !== raw.length) return null;
    const write = (edited) => pairs.map(([name, value], i) => (edited[name] === value ? raw[i] : `${raw[i].split("=")[0]}=${encodeURIComponent(edited[name])}`)).join("&");
    return { fields, write };
  }
}

export const briefOfRequest = (request) => briefOf(fieldsOf(request)?.fields ?? `${request.method} ${partsText(request.url)} ${partsText(request.body ?? "")}`);

/** A text area makes every line end a line feed, which would break a form in parts. */
function textEditor({ body = "", body_base64: binary }) {
  const returns = typeof body === "string" && body.includes("\r");
  if (binary || (returns && /\r(?!\n)|(?<!\r)\n/.test(body))) {
    return { view: h("p.muted", `The body ${binary ? "is not text" : "has mixed line ends"}, so it is sent as it is. To change it, use glovebox approvals edit.`), read: () => body };
  }
  const { view, read } = valueEditor("Body", body);
  return { view, read: () => (returns ? read().replace(/\r?\n/g, "\r\n") : read()) };
}

function bodyEditor(request) {
  const { fields, write } = fieldsOf(request) ?? {};
  if (!fields) return textEditor(request);
  const form = recordEditor(fields), view = h("div.stack");
  let read = () => (JSON.stringify(form.read()) === JSON.stringify(fields) ? request.body : write(form.read()));
  function asOneText() {
    const text = textEditor({ body: read() }); // while a field is not valid this throws, and the form says why
    ({ read } = text);
    fill(view, text.view).querySelector("textarea")?.focus();
  }
  return { view: fill(view, form.view, h("div.actions", button("Edit the body as text", asOneText, "quiet"))), read: () => read() };
}

export function requestEditor(request, headOpen = false) {
  const method = valueEditor("Method", request.method), address = valueEditor("URL", request.url);
  const headers = headersEditor(request.headers), body = bodyEditor(request);
  const trimmed = (value) => value.trim?.() ?? value;
  function read() {
    const edited = { ...request, method: method.read().trim(), url: trimmed(address.read()), headers: headers.read(), body: body.read() };
    if (!edited.body) delete edited.body;
    return edited;
  }
  return { view: [body.view, fold("Method, URL and headers", () => [method.view, address.view, headers.view], headOpen || !request.body)], read };
}
