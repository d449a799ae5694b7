// Shows exactly what an approval will do, and what else it covers.
import { exactNumbers, parse } from "../api.js";
import { asJSON, asText, data, isRecord } from "../data.js";
import { h, paged } from "../dom.js";
import { bytes, limitsOf, rulesOf, shortDigest } from "../format.js";
import { code, command } from "../highlight.js";
import { facts, fold, table } from "../parts.js";
import { showChanges } from "./changes.js";

const LEADS = {
  text: "This text is passed on, word for word.",
  request: "This request is sent, once.",
  requests: "Each of these requests is sent, once.",
  list: "The workflow goes on with these items.",
  code: "This code runs in a sandbox, once.",
  command: "This command runs in a sandbox, once. Each line is one argument.",
  changes: "These changes are written to the project. A file that has been changed there meanwhile is left as it is.",
  tool: "The agent's tool is called with these arguments.",
  step: "The step runs with these values.",
  interrupted: "A step was cut off, and nobody knows whether it took effect. Check before you repeat it.",
};

export const finalAction = (a) => (a.status === "edited" ? a.edit : a.action);

function totals({ count: items, totals: sums = [] }) {
  const tile = (name, value, range) => h("div.tile", h("span.muted", name), h("strong", value), range && h("small.muted", range));
  return items > 0 && h("div.tiles", tile("Items", items), sums.map((total) =>
    tile(`Total ${total.field}`, [asText(total.sum), total.currency && ` ${total.currency}`], `${asText(total.min)} to ${asText(total.max)} each`)));
}

/** The server's own layout, which leaves nothing out whatever the action's shape. */
function sections(all) {
  const list = h("div.stack");
  const section = ({ Title, Text }) => h("div", all.length > 1 && h("h3", Title), h("pre", Text));
  return [list, paged(list, all, section, 25, "requests")];
}

/** Returns the bodies of requests that differ in nothing else, if a table can show them without loss. */
function bodiesOfBatch(requests) {
  const rest = ({ body, headers, ...others }) => JSON.stringify([others, headers?.filter(({ name }) => name !== "Idempotency-Key")]);
  try {
    const bodies = requests.map((request) => parse(request.body)), first = rest(requests[0]);
    const alike = (request, i) => rest(request) === first && isRecord(bodies[i]) && JSON.stringify(bodies[i]) === request.body;
    return requests.every(alike) && bodies;
  } catch {
    return false; // some body is not JSON
  }
}

function body(a, laidOut) {
  const action = finalAction(a);
  if (typeof action === "string") return h("div.draft", action);
  if (!exactNumbers) return sections(laidOut);
  if (a.kind === "list") return data(action);
  const bodies = a.kind === "requests" && bodiesOfBatch(action);
  if (bodies) {
    const shared = laidOut[0].Text.slice(0, laidOut[0].Text.lastIndexOf("\n\n")).replace(/\nIdempotency-Key: .*/, "");
    return [h("pre", shared), data(bodies), fold("Each request in full", () => sections(laidOut))];
  }
  if (!isRecord(action) || a.kind === "request") return sections(laidOut);
  if (a.kind === "code" && Array.isArray(action.argv)) {
    const { argv, ...others } = action;
    return [command(argv), Object.keys(others).length > 0 && data(others)];
  }
  if (typeof action.code !== "string") return h("div.draft", data(action));
  const { code: source, ...rest } = action;
  return [code(source, a.bound?.language ?? "python"), Object.keys(rest).length > 0 && data(rest)];
}

/** What a reviewer should weigh of the part that no edit can change. The whole of it is one click away. */
function covered({ kind, bound, owner }) {
  if (owner.kind === "request") return facts({ Rules: rulesOf(bound) });
  if (!isRecord(bound) || Object.keys(bound).length === 0) return null;
  if (kind === "interrupted") return data(bound);
  const { policy, files, packages, requirements, image, code: source } = bound;
  return [
    policy?.limits && facts({
      Network: rulesOf(policy) ? h("strong", rulesOf(policy)) : "None",
      Packages: packages?.map((p) => `${p.name} ${p.version}`).join(", ") || [requirements ?? []].flat().join(", "),
      Mounts: policy.mounts?.map((mount) => `${mount.source} at ${mount.path}`).join(", "),
      Limits: limitsOf(policy.limits),
      Image: image && shortDigest(image),
    }),
    Array.isArray(files) && table(["Input file", ">Size"], files, (file) => [file.link ? `${file.path}, a link to ${file.link}` : file.path, file.folder ? "folder" : bytes(file.size)]),
    typeof source === "string" && fold("The tool's code", () => code(source, "python")),
    fold("Everything else that the approval is bound to", () => code(asJSON(bound), "json")),
  ];
}

export function showAction(a, laidOut) {
  return [
    a.status === "pending" && h("p.muted", LEADS[a.kind === "code" && a.action?.argv ? "command" : a.kind]),
    totals(a.status === "edited" ? a.decision : a),
    a.kind === "changes" ? showChanges(a) : [body(a, laidOut), covered(a)],
  ];
}
