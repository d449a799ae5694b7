// What came of a run, for its own page and for the playground.
import { api, poll, url } from "../api.js";
import { data } from "../data.js";
import { display, RASTERS } from "../display.js";
import { h, paged, redraw } from "../dom.js";
import { bytes, count, date, duration, shortID } from "../format.js";
import { badge, command, fold, labelOf, link, notice, table } from "../parts.js";
import { stream, terminal } from "../terminal.js";

const MAX_PREVIEWS = 6;

export const isOpen = (run) => ["queued", "running", "pending"].includes(run.status);

export const fileURL = (run, folder, file) => url`v1/runs/${run.id}/${folder}/` + file.path.split("/").map(encodeURIComponent).join("/");

export const fileTable = (run, folder, files) => table(["File", ">Size"], files, (file) => [
  file.folder || file.link ? file.path : h("a", { href: fileURL(run, folder, file), download: true, title: `SHA-256 ${file.sha256}` }, file.path),
  file.folder ? "folder" : file.link ? `link to ${file.link}` : bytes(file.size),
]);

export const connectionTable = (connections) => table(["Host", "Decision", "Why", ">Times"], connections, (c) => [
  h("code", `${c.host}:${c.port}`), badge(c.allowed ? "allowed" : "denied"), c.reason || (c.rule && `rule ${c.rule}`), c.count || 1,
]);

/** An allowed request may never have arrived, so its mark is green only after a good answer. */
function decisionBadge({ decision, status }) {
  const granted = ["allowed", "approved", "edited"].includes(decision);
  return badge(decision, labelOf(decision), granted ? (status > 0 && status < 400 ? "good" : "quiet") : undefined);
}

export const requestTable = (requests) => table(["Method", "URL", ">Status", "Decision"], requests, (r) => [
  h("code.word", r.method), h("code", r.url), r.status || h("span.muted", "None"),
  [decisionBadge(r), r.approval && h("small.word", link(url`approvals/${r.approval}`, shortID(r.approval)))],
]);

/** Names the requests for which a run stands still, until the signal ends. A kept sandbox stands still as a whole. */
export function waitingRequests(run, signal, noun = "run") {
  const view = h("div.stack.waiting");
  let last = "";
  poll(signal, 1000, async () => {
    const { approvals } = await api("v1/approvals?limit=500", { signal });
    const own = approvals.filter(({ owner }) => owner.kind === "request" && [run.id, run.parent].includes(owner.id));
    const ids = own.map((a) => a.id).join();
    if (ids === last) return;
    last = ids;
    redraw(view, own.map((a) => notice("wait", `This ${noun} waits for a person to decide on `, h("code", a.summary.slice(0, 500)), ". ", link(url`approvals/${a.id}`, "Open the approval"))));
  });
  return view;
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
    log && fold("Install log", () => terminal(log).element, failed),
    network?.length > 0 && fold("The installer's connections", () => connectionTable(network)),
  ];
}

/** What each limit is, what the code can do about it, and the profile's setting that raises it. */
const ADVICE = {
  timeout: (l) => [`It was stopped after ${duration(l.timeout_ns / 1e6)}.`, "Split the work, or look for a loop that never ends", "timeout"],
  memory: (l) => [`It was stopped at ${bytes(l.memory_bytes)} of memory, in which its files count.`, "Read the data a piece at a time", "memory"],
  processes: (l) => [`It reached ${count(l.processes, "process or thread", "processes and threads")}.`, "Use fewer workers", "pids"],
  scratch: (l) => [`It filled its ${bytes(l.scratch_bytes)} of scratch space.`, "Delete temporary files as it goes", "scratch"],
  disk: () => ["It filled the sandbox's disk.", "Delete files", "disk_size", "[kept]"],
  output: (l) => [`Its files passed ${bytes(l.output_bytes)}, so some were left behind.`, "Compress them, or keep temporary ones in /tmp", "output"],
  output_files: (l) => [`It made more than ${count(l.output_files, "file")}, so some were left behind.`, "Put them in one archive", "output_files"],
  printed: () => ["It printed more than is kept, so the middle is missing.", "Write long output to a file", "stdout and stderr"],
};

function advice(limit, run, limits) {
  if (!Object.hasOwn(ADVICE, limit) || !limits) return notice("wait", `It reached the limit on ${limit}.`);
  const [fact, remedy, setting, section = `[profiles.${run.profile}]`] = ADVICE[limit](limits);
  return notice("wait", h("strong", fact), ` ${remedy}. Or an admin can raise `, command(setting), " under ", command(section), " in glovebox.toml.");
}

export function outcome(run, limits = run.request?.policy.limits) {
  if (run.erased_at) return notice("quiet", h("strong", `This run's contents were erased on ${date(run.erased_at)}.`), " Its code, output and files are gone. Who ran it, when, and how it ended remain.");
  const parts = [
    run.status === "pending" && notice("wait", "This run waits for a person. ", link(url`approvals/${run.approval}`, "Open the approval")),
    run.limits_reached?.length > 0 && run.limits_reached.map((limit) => advice(limit, run, limits)),
    run.warnings?.length > 0 && notice("wait", h("p.text", run.warnings.join("\n"))),
    stream("Printed", run.stdout, `${run.id}.stdout.txt`),
    run.result != null && [h("h3", "Returned"), data(run.result)],
    displays(run.displays ?? []),
    run.error && [h("h3", "Error"), h("pre.failure", `${run.error.type}: ${run.error.message}`), run.error.traceback && terminal(run.error.traceback).element],
    run.stderr.trim() !== run.error?.traceback.trim() && stream("Standard error", run.stderr, `${run.id}.stderr.txt`),
    run.truncated && advice("printed", run, limits),
    files(run),
  ].filter(Boolean);
  return parts.length > 0 ? parts : h("p.muted", isOpen(run) ? "The output appears here when the run ends." : "The run printed nothing and left no files.");
}
