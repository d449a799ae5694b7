import { api, poll, url } from "../api.js";
import { data } from "../data.js";
import { fill, h } from "../dom.js";
import { once } from "../drafts.js";
import { bytes, count, date, duration, shortDigest, shortID, when } from "../format.js";
import { code, command } from "../highlight.js";
import { attempt, badge, button, callerOf, card, facts, gauge, heading, link, rules } from "../parts.js";
import { canRepeat, requestOf } from "./again.js";
import { connectionTable, fileTable, installView, isOpen, outcome, requestTable, waitingRequests } from "./outcome.js";
import { runTitle } from "./runs.js";

function usage({ usage: used, files, erased_at: erased, request: { policy: { limits } } }) {
  const timeout = limits.timeout_ns / 1e6;
  return card("Usage",
    gauge("Time", used.wall_ms, timeout, duration),
    gauge("CPU", used.cpu_ms, timeout * limits.cpus, duration),
    gauge("Memory", used.memory_bytes, limits.memory_bytes, bytes),
    !erased && gauge("Files", (files ?? []).reduce((sum, file) => sum + file.size, 0), limits.output_bytes, bytes),
    h("small.muted", `At most ${count(limits.processes, "process", "processes")} and ${bytes(limits.scratch_bytes)} of scratch space.`));
}

function parentLink(id) {
  if (id.startsWith("run_")) return link(url`runs/${id}`, shortID(id));
  return link(id.startsWith("flow") ? url`flow-runs/${id}` : url`sandboxes/${id}`, shortID(id));
}

function record(run) {
  const { sandbox, probe, request: { policy } } = run;
  return card("Record", facts({
    Caller: callerOf(run.caller),
    Started: date(run.started_at ?? run.created_at),
    "Exit code": !isOpen(run) && String(run.exit_code),
    "Part of": run.parent && parentLink(run.parent),
    Approval: run.approval && link(url`approvals/${run.approval}`, shortID(run.approval)),
    Profile: run.profile,
    Engine: sandbox.engine && sandbox.engine + (sandbox.emulated ? ", emulated" : "") + (sandbox.pooled ? ", from the pool" : ""),
    Image: shortDigest(sandbox.image),
    Network: rules(policy) || "None",
    Policy: sandbox.policy && h("code", { title: sandbox.policy }, shortDigest(sandbox.policy)),
    Probe: probe && [badge(probe.ok ? "pass" : "fail"), " ", when(probe.time)],
  }));
}

function given(run) {
  const { code: source, argv, language, params, env, files, stdin, stdin_text: typed } = run.request;
  return card(argv ? "Command" : "Code", argv ? command(argv) : code(source, language || "python"),
    params != null && [h("h3", "Params"), data(params)],
    typed ? [h("h3", "Standard input"), h("pre.stream", { tabindex: 0 }, typed)]
      : stdin && [h("h3", "Standard input"), stdin.sha256 ? fileTable(run, "inputs", [stdin]) : h("p.muted", `${bytes(stdin.size)}, which was too long to keep.`)],
    env && [h("h3", "Environment"), data(env)],
    files?.length > 0 && [h("h3", "Input files"), fileTable(run, "inputs", files)]);
}

export async function runPage({ id, me, signal, go }) {
  const page = h("div"), problem = h("div"), path = url`v1/runs/${id}`;
  let run, drawn;
  const again = attempt(problem, async () => {
    const json = await requestOf(run, me);
    await go(url`runs/${(await once(id, (headers) => api("v1/runs?async=true", { json, headers }))).id}`);
  });
  // A kept sandbox's cell rests on what the cells before it left.
  const endedActions = () => [
    me.can("run") && canRepeat(run) && [!run.parent?.startsWith("sbx_") && button("Run again", again), h("a.button", { href: url`playground?from=${id}` }, "Edit again")],
    h("a.button", { href: url`runs/${id}/compare` }, "Compare"),
  ];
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
        actions: isOpen(run) ? me.can("run") && button("Cancel the run", cancel, "danger") : endedActions(),
      }),
      problem,
      h("div.columns",
        h("div.stack", card("Output", waiting, outcome(run)),
          run.requests?.length > 0 && card("Requests", requestTable(run.requests)),
          !run.erased_at && given(run),
          run.install && card("Packages", installView(run.install, run.status === "install_failed")),
          run.network?.length > 0 && card("Network", connectionTable(run.network))),
        h("div.stack.side", !isOpen(run) && usage(run), record(run))));
  }
  draw(await api(path, { signal }));
  poll(signal, 200, async () => isOpen(run) && draw(await api(`${path}?wait=1`, { signal })));
  return page;
}
