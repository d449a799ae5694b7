import { api, poll, url } from "../api.js";
import { data } from "../data.js";
import { fill, h, paged, redraw } from "../dom.js";
import { count, duration, shortID, when } from "../format.js";
import { drawGraph } from "../graph.js";
import { attempt, button, card, confirmed, field, heading, link, notice, select } from "../parts.js";
import { callerName } from "./flows.js";
import { nodeState, nodeView, roundOf, traceNote } from "./steps.js";

function news(run) {
  return [
    run.approvals.map((id) => notice("wait", "This run waits for a person. ", link(url`approvals/${id}`, "Open the approval"))),
    run.status === "waiting" && run.wake_at && notice("wait", "This run goes on ", when(run.wake_at), "."),
    run.error && notice("bad", h("strong", run.error.node, " failed: "), run.error.message),
    run.warnings.length > 0 && notice("wait", h("p.text", run.warnings.join("\n"))),
  ];
}

/** The requests that a run and its child runs have sent. It is empty if there are none. `left` bounds how many runs are read. */
async function sentBy(run, left = { runs: 30 }) {
  const children = run.nodes.flatMap((step) => step.trace ?? []).filter(({ kind, ref }) => kind === "workflow" && ref);
  const theirs = await Promise.all(children.reverse().map(async ({ summary, ref }) => {
    const child = left.runs-- > 0 && await api(url`v1/flow-runs/${ref}`).catch(() => null);
    const sent = child ? await sentBy(child, left) : [h("p.muted", "It may have sent some. Its own page says.")];
    return sent.length > 0 ? [h("div.stack.tight", h("p", "In its run of ", link(url`flow-runs/${ref}`, summary), ":"), sent)] : [];
  }));
  return [...sentBySteps(run), ...theirs.flat().reverse()];
}

function sentBySteps(run) {
  return run.nodes.filter((step) => step.node_type === "http").flatMap((step) => {
    const notes = step.trace?.filter((note) => note.kind === "request") ?? [], list = h("ul.trace");
    const sent = step.requests_sent ?? (step.status === "success" ? notes.length : 0);
    const last = { running: ". Another may be on its way.", error: ", and then one failed." }[step.status] ?? ".";
    const title = h("p", h("strong", step.node_label), step.round && ` (${roundOf(step)})`, sent === 0 && step.status === "error" ? " failed." : ` has sent ${count(sent, "request")}${last}`);
    return sent + notes.length > 0 || step.status === "running" ? [h("div.stack.tight", title, list, paged(list, notes, traceNote, 10))] : [];
  });
}

export async function flowRunPage({ id, me, signal }) {
  const path = url`v1/flow-runs/${id}`;
  const [workflow, first] = await Promise.all([api(`${path}/graph`, { signal }), api(path, { signal })]);
  const top = h("div"), problem = h("div"), rounds = h("div.filters"), detail = h("div"), outputs = h("div.stack");
  const graph = drawGraph(workflow, (nodeID) => ((chosen = nodeID), showSteps()));
  let run, chosen, round = "", drawn, listed;

  const cancel = attempt(problem, async () => {
    const sent = await sentBy(await api(path));
    const warning = [h("p", "Its steps are stopped, and its approvals withdrawn.", sent.length > 0 && h("strong", " What it has sent is not taken back:")), sent];
    if (await confirmed("Cancel this run?", warning, "Yes, cancel it")) draw(await api(`${path}/cancel`, { method: "POST" }));
  });
  // A round has its own steps, those of the loops inside it, and all that is outside its loop.
  function stepsInRound() {
    const own = run.nodes.find((step) => round && roundOf(step) === round);
    const inside = new Set(own ? run.nodes.filter((step) => step.loop === own.loop).map((step) => step.node_label) : []);
    for (const label of inside) for (const step of run.nodes) if (step.loop === label) inside.add(step.node_label);
    return run.nodes.filter((step) => !inside.has(step.node_label) || own.round.every((n, i) => step.round?.[i] === n));
  }
  // Redrawing a node that has not changed would close what the reader had opened.
  function showSteps() {
    const steps = stepsInRound(), of = (nodeID) => steps.filter((step) => step.node_id === nodeID);
    const nodeID = chosen ?? steps.find((step) => ["error", "pending", "canceled"].includes(step.status))?.node_id;
    const state = JSON.stringify([nodeID, of(nodeID).map((step) => [step.status, step.started_at, step.trace?.length, step.requests_sent])]);
    graph.light((node) => nodeState(of(node)), round ? steps.flatMap((step) => step.edges ?? []) : run.edges ?? []);
    graph.select(nodeID);
    if (state === drawn) return;
    drawn = state;
    fill(detail, nodeID ? nodeView(workflow.nodes.find((node) => node.id === nodeID), of(nodeID)) : h("p.muted", "Choose a node to see its input, output and time."));
  }
  function listRounds() {
    const names = [...new Set(run.nodes.map(roundOf))].filter(Boolean).sort(new Intl.Collator("en", { numeric: true }).compare);
    if (listed === (listed = names.join())) return;
    const onchange = ({ target }) => ((round = target.value), showSteps());
    redraw(rounds, names.length > 1 && field("Round", select({ onchange, "data-key": "round" }, [["", "All rounds"], ...names.map((name) => [name, name])], round)));
  }
  function draw(latest) {
    run = latest;
    const again = run.version > 0 && h("a.button", { href: url`flows/${run.flow}?again=${id}` }, "Run again"), notices = h("div.stack", news(run));
    if (run.ended_at && run.status !== "success") sentBy(run).then((sent) => sent.length > 0 && notices.append(card("Requests before it stopped", sent)));
    redraw(top,
      heading(run.flow || "Workflow", {
        back: run.version ? [url`flows/${run.flow}`, "Workflow"] : ["flows", "Workflows"], status: run.status,
        about: [
          h("code", { title: run.id }, shortID(run.id)), run.version > 0 && ` · version ${run.version}`, ` · ${callerName(run.caller)} started it `, when(run.created_at),
          run.ended_at && ` · it took ${duration(new Date(run.ended_at) - new Date(run.created_at))}`, run.parent && [" · ", link(url`flow-runs/${run.parent}`, "parent run")],
        ],
        actions: me.can("run") && (run.ended_at ? again : button("Cancel the run", cancel, "danger")),
      }),
      notices);
    listRounds();
    showSteps();
    fill(outputs, run.ended_at && !run.error && run.status !== "canceled" && card("Outputs", data(run.outputs)));
  }
  draw(first);
  poll(signal, 150, async () => {
    if (run.ended_at) return false;
    const latest = await api(`${path}?after=${run.checkpoints}`, { signal });
    if (latest.checkpoints !== run.checkpoints || latest.status !== run.status) draw(latest);
  });
  return h("div.stack", top, problem, rounds, graph.element, detail, outputs);
}
