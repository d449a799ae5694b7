// Shows exactly what an approval will do, and what else it covers.
import { exactNumbers, parse, url } from "../api.js";
import { asJSON, data, isRecord } from "../data.js";
import { h, paged } from "../dom.js";
import { count, limitsOf, shortDigest } from "../format.js";
import { code, command } from "../highlight.js";
import { facts, fold, rules, table } from "../parts.js";
import { fileList } from "./files.js";
import { finalTally, totalsView } from "./totals.js";

const LEADS = {
  text: "This text is passed on, word for word.",
  request: "This request is sent, once.",
  requests: "Each of these requests is sent, once.",
  list: "The workflow goes on with these items.",
  code: "This code runs in a sandbox, once.",
  command: "This command runs in a sandbox, once. Each line is one argument.",
  tool: "The agent's tool is called with these arguments.",
  step: "The step runs with these values.",
};

export const finalAction = (a) => (a.status === "edited" ? a.edit : a.action);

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
    const unspaced = (json) => json.replace(/("(?:[^"\\]|\\.)*")|\s+/g, "$1");
    const alike = (request, i) => rest(request) === first && isRecord(bodies[i]) && JSON.stringify(bodies[i]) === unspaced(request.body);
    return requests.every(alike) && bodies;
  } catch {
    return false; // some body is not JSON
  }
}

/** One request, part by part. Any that has more to it than these parts gets the server's layout. */
function request({ method, url: address, headers, body: text, ...others }, laidOut) {
  if (Object.keys(others).length > 0 || [address, text ?? "", ...(headers ?? []).map(({ value }) => value)].some((part) => typeof part !== "string")) return sections(laidOut);
  const query = [...new URLSearchParams(address.match(/\?([^#]*)/)?.[1])], [whole, readable = { Title: "Its body", Text: text }] = laidOut;
  const part = (title, content) => h("div", h("h3", title), content);
  return [
    h("div.draft", h("strong", method), " ", address),
    query.length > 0 && part("Its query", table(["Name", "Value"], query, (pair) => pair.map((side) => h("span.text", side)))),
    text && part(readable.Title, readable.Title.endsWith("JSON") ? code(readable.Text, "json") : h("pre", readable.Text)),
    headers?.length > 0 && part("Its headers", h("pre", headers.map(({ name, value }) => `${name}: ${value}`).join("\n"))),
    fold("The request as it is sent", () => h("pre", whole.Text)),
  ];
}

function body(a, laidOut) {
  const action = finalAction(a);
  if (typeof action === "string") return h("div.draft", action);
  if (!exactNumbers) return sections(laidOut);
  if (a.kind === "list") return data(action);
  const bodies = a.kind === "requests" && bodiesOfBatch(action);
  if (bodies) {
    const shared = laidOut[0].Text.slice(0, -action[0].body.length - 2).replace(/\nIdempotency-Key: .*/, "");
    return [h("pre", shared), data(bodies), fold("Each request in full", () => sections(laidOut))];
  }
  if (!isRecord(action)) return sections(laidOut);
  if (a.kind === "request") return request(action, laidOut);
  if (a.kind === "code" && Array.isArray(action.argv)) {
    const { argv, ...others } = action;
    return [command(argv), Object.keys(others).length > 0 && data(others)];
  }
  if (typeof action.code !== "string") return h("div.draft", data(action));
  const { code: source, ...rest } = action;
  return [code(source, a.bound?.language ?? "python"), Object.keys(rest).length > 0 && data(rest)];
}

/** What a reviewer should weigh of the part that no edit can change. The whole of it is one click away. */
function covered({ bound, owner }, call) {
  if (owner.kind === "request") return facts({ Rules: rules(bound) });
  if (!isRecord(bound) || Object.keys(bound).length === 0) return null;
  const { policy, files, packages, requirements, image, code: source } = bound;
  return [
    policy?.limits && facts({
      Network: rules(policy) ? h("strong", rules(policy)) : "None",
      Packages: packages?.map((p) => `${p.name} ${p.version}`).join(", ") || [requirements ?? []].flat().join(", "),
      Mounts: policy.mounts?.map((mount) => `${mount.source} at ${mount.path}`).join(", "),
      Limits: limitsOf(policy.limits),
      Image: image && shortDigest(image),
    }),
    Array.isArray(files) && h("div", h("h3", "Input files"), fileList(files, (file) => call(url`/file?path=${file.path}`))),
    typeof source === "string" && fold("The tool's code", () => code(source, "python")),
    fold("Everything else that the approval is bound to", () => code(asJSON(bound), "json")),
  ];
}

/** A step that a crash cut off, in words for someone who did not build the workflow. */
function cutOff({ bound, status, edit, owner }) {
  const before = bound.completed_before;
  return [
    h("p", `Glovebox stopped in the middle of the step “${owner.step}”, before it had recorded an answer. So it cannot tell whether this took effect:`),
    h("pre", bound.effect),
    before > 0 && h("p", `The ${count(before, "request")} before it ${before === 1 ? "was" : "were"} sent and answered, and will not be sent again.`),
    status === "pending" && h("p", h("strong", "Check with the other side first. "), "If it did arrive, doing it again may do it twice."),
    (status === "approved" || status === "edited") && h("p", h("strong", edit?.repeat === false ? "The reviewer found that it had happened." : "The reviewer had it done again.")),
  ];
}

/** `call` requests a path below the review's own. */
export function showAction(a, laidOut, call) {
  if (a.kind === "interrupted") return cutOff(a);
  return [
    a.status === "pending" && h("p.muted", LEADS[a.kind === "code" && a.action?.argv ? "command" : a.kind]),
    totalsView(finalTally(a)), body(a, laidOut), covered(a, call),
  ];
}
