// The parts of a review that are for a held request: one that code has sent, and that waits in its sandbox's proxy.
import { outline } from "../data.js";
import { h } from "../dom.js";
import { count, date, words } from "../format.js";
import { card, field, fold, toneOf } from "../parts.js";
import { valueEditor } from "./editor.js";

export const isHeld = (a) => a.owner.kind === "request";

/** After a yes to a held request, what counts is whether it was sent. */
export const statusOf = (a) => (isHeld(a) && a.outcome?.status) || a.status;

// Not URL's own parser, which would tidy the path.
function partsOf(address) {
  const [, host, path] = address.match(/^[^/]*\/\/([^/?]*)([^?]*)/);
  return { host, path: path || "/" };
}

function allowedMore({ action, decision: { more, at }, owner }) {
  const { host, path } = partsOf(action.url);
  return h("p", `Also allowed in this ${owner.id.startsWith("sbx_") ? "sandbox" : "run"}: up to ${count(more.count, "more request")} like `,
    h("code", `${action.method} ${host}${more.path || path}`), `, until ${date(new Date(at).getTime() + more.duration_ms)}.`);
}

/** What came of it. A withdrawn one has only its reason, since a yes to more like another may have sent it. */
export function sending(a) {
  if (a.status === "refused" || a.status === "expired") return h("div.notice.quiet", h("strong", "Not sent."));
  if (!a.outcome) return null;
  const { status, summary, details = [] } = a.outcome;
  return [
    h(`div.notice.${toneOf(status)}`, h("strong", summary[0].toUpperCase() + summary.slice(1))),
    a.decision.more && h("div.notice.quiet", allowedMore(a), details.map((line) => h("p.text", line))),
  ];
}

export function heldContext(context) {
  const parts = Object.entries(context ?? {}).map(([title, text]) => fold(words(title), () => h("pre", text), true));
  return parts.length > 0 && card("What led here", h("div.folds", parts));
}

/** The form for a yes to more requests. Its defaults and bounds are the server's. */
export function moreForm({ action }) {
  const own = partsOf(action.url);
  const number = (value, max) => h("input", { type: "number", required: true, min: 1, max, value });
  const path = h("input.mono", { required: true, value: own.path, spellcheck: "false", autocapitalize: "off" });
  const requests = number(20, 1000), minutes = number(10, 24 * 60);
  return {
    view: [
      h("p", "Further ", h("code", action.method), " requests to ", h("code", own.host), " are sent unseen, whatever their query, headers and body."),
      field("Path", path, "* stands for one segment, and ** for any number."),
      h("div.pair", field("How many", requests), field("Minutes", minutes)),
    ],
    // With no path the server takes the request's own, in which a * is no pattern.
    read: () => ({ path: path.value === own.path ? "" : path.value.trim(), count: requests.valueAsNumber, duration_ms: minutes.valueAsNumber * 60_000 }),
  };
}

const headerLines = (headers) => (headers ?? []).map(({ name, value }) => `${name}: ${value}`).join("\n");

export const outlineRequest = (request) => outline({ ...request, headers: `${headerLines(request.headers)}\n` });

function readHeader(line) {
  const found = line.match(/^([^:\s]+):[ \t]*(.*)$/s);
  if (!found) throw new Error(`A header is written as "Name: value", and this is not: ${line.slice(0, 100)}`);
  return { name: found[1], value: found[2] };
}

/** A text area makes every line end a line feed, which would break a form in parts. */
function bodyEditor({ body = "", body_base64: binary }) {
  const returns = body.includes("\r");
  if (binary || (returns && /\r(?!\n)|(?<!\r)\n/.test(body))) {
    return { view: h("p.muted", `The body ${binary ? "is not text" : "has mixed line ends"}, so it is sent as it is. To change it, use glovebox approvals edit.`), read: () => body };
  }
  const { view, read } = valueEditor("Body", body);
  return { view, read: () => (returns ? read().replace(/\r?\n/g, "\r\n") : read()) };
}

export function requestEditor(request) {
  const lines = headerLines(request.headers);
  const method = valueEditor("Method", request.method), address = valueEditor("URL", request.url);
  const headers = valueEditor("Headers", lines), body = bodyEditor(request);
  function read() {
    const edited = { ...request, method: method.read().trim(), url: address.read().trim(), body: body.read() };
    if (headers.read() !== lines) edited.headers = headers.read().split("\n").filter((line) => line.trim()).map(readHeader);
    if (!edited.body) delete edited.body;
    return edited;
  }
  return { view: [method.view, address.view, headers.view, body.view], read };
}
