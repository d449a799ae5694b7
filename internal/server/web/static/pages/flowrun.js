import { api, poll, url } from "../api.js";
import { data, essence, isRecord } from "../data.js";
import { fill, h, paged, redraw } from "../dom.js";
import { count, date, duration, shortID, when } from "../format.js";
import { drawGraph, typeName } from "../graph.js";
import { attempt, badge, button, card, fold, heading, link, notice } from "../parts.js";
import { settings } from "./flow.js";
import { callerName } from "./flows.js";

const PAGES_OF_NOTES = { sandbox: "runs", tool: "runs", workflow: "flow-runs", decision: "approvals" };

function traceNote({ kind, summary, ref, duration_ms: ms, detail }) {
  const title = [h("span.kind", kind), " ", ref && PAGES_OF_NOTES[kind] ? link(url`${PAGES_OF_NOTES[kind]}/${ref}`, summary) : summary, ms > 0 && h("span.muted", ` ${duration(ms)}`)];
  return h("li", title, detail != null && fold("Details", () => data(detail)));
}

function stepView(step) {
  if (step.status === "skipped") return h("p.muted", "The run took another branch.");
  const trace = h("ul.trace");
  const input = isRecord(step.input) ? Object.fromEntries(Object.entries(step.input).map(([label, output]) => [label, essence(output)])) : {};
  return h("div.stack",
    h("p", badge(step.status), ` ${duration(step.execution_time_ms)}`, step.started_at && h("span.muted", `, started ${date(step.started_at)}`)),
    step.error && h("pre.failure", step.error),
    step.trace?.length > 0 && [trace, paged(trace, step.trace, traceNote, 50)],
    h("div.halves", h("div", h("h3", "Input"), data(input)), h("div", h("h3", "Output"), data(essence(step.output)))));
}

function nodeView(node, steps) {
  let pass = 0;
  const passes = steps.map((step, i) => fold([`Pass ${(pass += 1 + (step.omitted_before ?? 0))} `, badge(step.status)], () => stepView(step), i === steps.length - 1));
  return card([node.label, " ", h("span.muted", typeName(node.type))],
    steps.length === 0 ? h("p.muted", "The run has not reached this node.") : steps.length === 1 ? stepView(steps[0]) : h("div.folds", passes),
    fold("Settings", () => settings(node)));
}

function news(run) {
  return [
    run.approvals.map((id) => notice("wait", "This run waits for a person. ", link(url`approvals/${id}`, "Open the approval"))),
    run.status === "waiting" && run.wake_at && notice("wait", "This run goes on ", when(run.wake_at), "."),
    run.error && notice("bad", h("strong", run.error.node, " failed: "), run.error.message),
    run.warnings.length > 0 && fold(count(run.warnings.length, "warning"), () => h("p.text", run.warnings.join("\n"))),
  ];
}

export async function flowRunPage({ id, me, signal }) {
  const path = url`v1/flow-runs/${id}`;
  const [workflow, first] = await Promise.all([api(`${path}/graph`, { signal }), api(path, { signal })]);
  const top = h("div"), problem = h("div"), detail = h("div"), outputs = h("div");
  const graph = drawGraph(workflow, (nodeID) => showNode((chosen = nodeID)));
  let run, chosen, drawn;

  // Redrawing a node that has not changed would close what the reader had opened.
  function showNode(nodeID) {
    const steps = run.nodes.filter((step) => step.node_id === nodeID);
    const state = JSON.stringify([nodeID, steps.map((step) => [step.status, step.started_at])]);
    graph.select(nodeID);
    if (state === drawn) return;
    drawn = state;
    fill(detail, nodeID ? nodeView(workflow.nodes.find((node) => node.id === nodeID), steps) : h("p.muted", "Choose a node to see its input, output and time."));
  }
  function draw(latest) {
    run = latest;
    const cancel = attempt(problem, async () => draw(await api(`${path}/cancel`, { method: "POST" })));
    redraw(top,
      heading(run.flow || "Workflow", {
        back: run.version ? [url`flows/${run.flow}`, "Workflow"] : ["flows", "Workflows"], status: run.status,
        about: [h("code", { title: run.id }, shortID(run.id)), ` · ${callerName(run)} started it `, when(run.created_at), run.parent && [" · ", link(url`flow-runs/${run.parent}`, "parent run")]],
        actions: !run.ended_at && me.can("run") && button("Cancel the run", cancel, "danger"),
      }),
      h("div.stack", news(run)));
    graph.light(run.nodes);
    showNode(chosen ?? run.nodes.find((step) => step.status === "error" || step.status === "pending")?.node_id);
    fill(outputs, run.ended_at && !run.error && card("Outputs", data(run.outputs)));
  }
  draw(first);
  poll(signal, 150, async () => {
    if (run.ended_at) return false;
    const latest = await api(`${path}?after=${run.checkpoints}`, { signal });
    if (latest.checkpoints !== run.checkpoints || latest.status !== run.status) draw(latest);
  });
  return h("div.stack", top, problem, graph.element, detail, outputs);
}
