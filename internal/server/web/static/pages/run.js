import { api, poll, url } from "../api.js";
import { data } from "../data.js";
import { fill, h } from "../dom.js";
import { bytes, count, date, duration, rulesOf, shortDigest, shortID, when } from "../format.js";
import { code, command } from "../highlight.js";
import { attempt, badge, button, card, facts, heading, link } from "../parts.js";
import { connectionTable, fileTable, installView, isOpen, outcome, requestTable, waitingRequests } from "./outcome.js";
import { runTitle } from "./runs.js";

function gauge(label, used, limit, format) {
  return h("label.gauge", h("span", label), h("span", format(used), h("span.muted", ` of ${format(limit)}`)),
    h("meter", { max: limit, high: limit * 0.9, optimum: 0, low: limit * 0.75, value: used }));
}

function usage({ usage: used, files, request: { policy: { limits } } }) {
  const timeout = limits.timeout_ns / 1e6;
  return card("Usage",
    gauge("Time", used.wall_ms, timeout, duration),
    gauge("CPU", used.cpu_ms, timeout * limits.cpus, duration),
    gauge("Memory", used.memory_bytes, limits.memory_bytes, bytes),
    gauge("Files", (files ?? []).reduce((sum, file) => sum + file.size, 0), limits.output_bytes, bytes),
    h("small.muted", `At most ${count(limits.processes, "process", "processes")} and ${bytes(limits.scratch_bytes)} of scratch space.`));
}

function parentLink(id) {
  if (id.startsWith("run_")) return link(url`runs/${id}`, shortID(id));
  return link(id.startsWith("flow") ? url`flow-runs/${id}` : url`runs?parent=${id}`, shortID(id));
}

function record(run) {
  const { sandbox, probe, request: { policy } } = run;
  return card("Record", facts({
    Caller: [run.caller.name, h("span.muted", ` (${run.caller.entrance})`)],
    Started: date(run.started_at ?? run.created_at),
    "Exit code": !isOpen(run) && String(run.exit_code),
    "Part of": run.parent && parentLink(run.parent),
    Approval: run.approval && link(url`approvals/${run.approval}`, shortID(run.approval)),
    Profile: run.profile,
    Engine: sandbox.engine && sandbox.engine + (sandbox.pooled ? ", from the pool" : ""),
    Image: shortDigest(sandbox.image),
    Network: rulesOf(policy) || "None",
    Policy: sandbox.policy && h("code", { title: sandbox.policy }, shortDigest(sandbox.policy)),
    Probe: probe && [badge(probe.ok ? "pass" : "fail"), " ", when(probe.time)],
  }));
}

function given(run) {
  const { code: source, argv, language, params, env, files } = run.request;
  return card(argv ? "Command" : "Code", argv ? command(argv) : code(source, language || "python"),
    params != null && [h("h3", "Params"), data(params)],
    env && [h("h3", "Environment"), data(env)],
    files?.length > 0 && [h("h3", "Input files"), fileTable(run, "inputs", files)]);
}

export async function runPage({ id, me, signal }) {
  const page = h("div"), problem = h("div"), path = url`v1/runs/${id}`;
  let run, drawn;
  function draw(latest) {
    if (latest.status === run?.status) return;
    run = latest;
    drawn?.abort();
    drawn = new AbortController();
    const waiting = run.status === "running" && run.request.policy.ask && waitingRequests(run, AbortSignal.any([signal, drawn.signal]));
    const cancel = attempt(problem, async () => draw(await api(`${path}/cancel`, { method: "POST" })));
    fill(page,
      heading(runTitle(run.request), {
        back: ["runs", "Runs"], status: run.status, about: h("code", run.id),
        actions: isOpen(run) ? me.can("run") && button("Cancel the run", cancel, "danger") : h("a.button", { href: url`runs/${id}/compare` }, "Compare"),
      }),
      problem,
      h("div.columns",
        h("div.stack", card("Output", waiting, outcome(run)),
          run.requests?.length > 0 && card("Requests", requestTable(run.requests)),
          given(run),
          run.install && card("Packages", installView(run.install, run.status === "install_failed")),
          run.network?.length > 0 && card("Network", connectionTable(run.network))),
        h("div.stack.side", !isOpen(run) && usage(run), record(run))));
  }
  draw(await api(path, { signal }));
  poll(signal, 200, async () => isOpen(run) && draw(await api(`${path}?wait=3`, { signal })));
  return page;
}
