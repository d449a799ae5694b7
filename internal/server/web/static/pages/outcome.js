// What came of a run, for its own page and for the playground.
import { api, poll, url } from "../api.js";
import { data } from "../data.js";
import { display, RASTERS } from "../display.js";
import { h, paged, redraw } from "../dom.js";
import { bytes, shortID } from "../format.js";
import { badge, fold, labelOf, link, notice, table } from "../parts.js";

const MAX_PREVIEWS = 6;
const TAIL = 4000;

export const isOpen = (run) => ["queued", "running", "pending"].includes(run.status);

const fileURL = (run, folder, file) => url`v1/runs/${run.id}/${folder}/` + file.path.split("/").map(encodeURIComponent).join("/");

export const fileTable = (run, folder, files) => table(["File", ">Size"], files, (file) => [
  h("a", { href: fileURL(run, folder, file), download: true, title: `SHA-256 ${file.sha256}` }, file.path), bytes(file.size),
]);

export const connectionTable = (connections) => table(["Host", "Decision", "Why", ">Times"], connections, (c) => [
  h("code", `${c.host}:${c.port}`), badge(c.allowed ? "allowed" : "denied"), c.reason || (c.rule && `rule ${c.rule}`), c.count || 1,
]);

/** An allowed request may never have arrived, so its mark is green only after a good answer. */
function decisionBadge({ decision, status }) {
  const doubtful = ["allowed", "approved", "edited"].includes(decision) && (status === 0 || status >= 400);
  return badge(doubtful ? "quiet" : decision, labelOf(decision));
}

export const requestTable = (requests) => table(["Method", "URL", ">Status", "Decision"], requests, (r) => [
  h("code.word", r.method), h("code", r.url), r.status || h("span.muted", "None"),
  [decisionBadge(r), r.approval && h("small.word", link(url`approvals/${r.approval}`, shortID(r.approval)))],
]);

/** Names the requests for which a run stands still, until the signal ends. A kept sandbox stands still as a whole. */
export function waitingRequests(run, signal) {
  const view = h("div.stack.waiting");
  let last = "";
  poll(signal, 1000, async () => {
    const { approvals } = await api("v1/approvals?limit=500", { signal });
    const own = approvals.filter(({ owner }) => owner.kind === "request" && [run.id, run.parent].includes(owner.id));
    const ids = own.map((a) => a.id).join();
    if (ids === last) return;
    last = ids;
    redraw(view, own.map((a) => notice("wait", "This run waits for a person to decide on ", h("code", a.summary.slice(0, 500)), ". ", link(url`approvals/${a.id}`, "Open the approval"))));
  });
  return view;
}

/** A long stream shows its end too, since that is where a program says what went wrong. */
function stream(title, text) {
  if (!text) return null;
  const cut = text.length > 5 * TAIL ? text.lastIndexOf("\n", text.length - TAIL) + 1 : 0;
  const split = cut > text.length - 2 * TAIL ? cut : 0;
  return [h("h3", title), h("pre.stream", { tabindex: 0 }, text.slice(0, split), text.slice(split))];
}

function displays(all) {
  const list = h("div.stack");
  return all.length > 0 && [list, paged(list, all, display, 10, "displays")];
}

function files(run) {
  const all = run.files ?? [];
  // Code that shows a figure often saves the same one.
  const previews = run.displays?.some((bundle) => bundle["image/png"]) ? [] : all.filter((file) => RASTERS.includes(file.mime));
  return all.length > 0 && [
    h("h3", "Files"),
    previews.slice(0, MAX_PREVIEWS).map((file) => h("img.figure", { src: fileURL(run, "files", file), alt: `The image ${file.path}` })),
    fileTable(run, "files", all),
  ];
}

export function installView({ tool, cached, log, packages, changes, network }, failed) {
  return [
    packages?.length > 0 && h("p", packages.map((p) => `${p.name} ${p.version}`).join(", "), h("span.muted", cached ? " (from the cache)" : ` (${tool})`)),
    changes?.length > 0 && notice("wait", "Changed since these requirements were last resolved: ", changes.map((c) => `${c.name} ${c.from ?? "absent"} → ${c.to ?? "absent"}`).join(", ")),
    log && fold("Install log", () => h("pre", log), failed),
    network?.length > 0 && fold("The installer's connections", () => connectionTable(network)),
  ];
}

export function outcome(run) {
  const parts = [
    run.status === "pending" && notice("wait", "This run waits for a person. ", link(url`approvals/${run.approval}`, "Open the approval")),
    run.limits_reached?.length > 0 && notice("wait", `Limits reached: ${run.limits_reached.join(", ")}.`),
    run.warnings?.length > 0 && notice("wait", h("p.text", run.warnings.join("\n"))),
    stream("Printed", run.stdout),
    run.result != null && [h("h3", "Returned"), data(run.result)],
    displays(run.displays ?? []),
    run.error && [h("h3", "Error"), h("pre.failure", `${run.error.type}: ${run.error.message}`), run.error.traceback && h("pre.stream", { tabindex: 0 }, run.error.traceback)],
    run.stderr.trim() !== run.error?.traceback.trim() && stream("Standard error", run.stderr),
    run.truncated && h("p.muted", "The output passed the profile's limit, so its middle was not kept."),
    files(run),
  ].filter(Boolean);
  return parts.length > 0 ? parts : h("p.muted", isOpen(run) ? "The output appears here when the run ends." : "The run printed nothing and left no files.");
}
