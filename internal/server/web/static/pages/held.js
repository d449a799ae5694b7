// The parts of a review that are for a held request: one that code has sent, and that waits in its sandbox's proxy.
import { h } from "../dom.js";
import { count, date, words } from "../format.js";
import { code } from "../highlight.js";
import { card, field, fold } from "../parts.js";

export const isHeld = (a) => a.owner.kind === "request";

// Not URL's own parser, which would tidy the path.
function partsOf(address) {
  const [, host, path] = address.match(/^[^/]*\/\/([^/?]*)([^?]*)/);
  return { host, path: path || "/" };
}

export function allowedMore({ action, decision: { more, at }, owner }) {
  const { host, path } = partsOf(action.url);
  return h("p", `Also allowed in this ${owner.id.startsWith("sbx_") ? "sandbox" : "run"}: up to ${count(more.count, "more request")} like `,
    h("code", `${action.method} ${host}${more.path || path}`), `, until ${date(new Date(at).getTime() + more.duration_ms)}.`);
}

export function heldContext(context) {
  const parts = Object.entries(context ?? {}).map(([title, text]) => fold(words(title), () => (title.includes("code") ? code(text) : h("pre", text)), true));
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
    read: () => [path, requests, minutes].every((input) => input.reportValidity()) &&
      { path: path.value === own.path ? "" : path.value.trim(), count: requests.valueAsNumber, duration_ms: minutes.valueAsNumber * 60_000 },
  };
}
