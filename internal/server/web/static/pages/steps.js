// The steps of a workflow run: what each node did, round by round.
import { url } from "../api.js";
import { data, essence, isRecord } from "../data.js";
import { h, paged } from "../dom.js";
import { count, date, duration, sentence } from "../format.js";
import { typeName } from "../graph.js";
import { badge, card, fold, labelOf, link, toneOf } from "../parts.js";
import { settings } from "./flow.js";

const PAGES_OF_NOTES = { sandbox: "runs", tool: "runs", workflow: "flow-runs", decision: "approvals" };

export const roundOf = ({ loop, round }) => (round ? `${loop}, round ${round.join(".")}` : "");

/** From start to end, with pauses. The clock's milliseconds are coarser than a step's own measure. */
function elapsed({ started_at: start, ended_at: end, execution_time_ms: worked }) {
  const whole = start && end ? new Date(end) - new Date(start) : 0;
  return whole > worked + 5 ? whole : worked;
}

/** How a node looks on the graph. A failed attempt counts only if none in its round made up for it. */
export function nodeState(steps) {
  const ran = steps.filter((step) => step.status !== "skipped"), rounds = [...new Map(ran.map((step) => [roundOf(step), step])).values()];
  if (ran.length === 0) return { tone: "idle", text: steps.length > 0 && "Skipped" };
  const unwell = rounds.findLast((step) => step.status !== "success"), more = steps.some((step) => step.omitted_before) ? "+" : "";
  if (unwell) return { tone: toneOf(unwell.status), text: labelOf(unwell.status) + (rounds.length > 1 ? ` ${rounds.filter(({ status }) => status === unwell.status).length}/${rounds.length}${more}` : "") };
  return { tone: "good", text: `✓ ${rounds.length > 1 ? `${rounds.length}${more} rounds, ` : ""}${duration(ran.reduce((sum, step) => sum + elapsed(step), 0))}${more}` };
}

export function traceNote({ kind, summary, ref, duration_ms: ms, detail }) {
  const title = [h("span.kind", kind), " ", ref && PAGES_OF_NOTES[kind] ? link(url`${PAGES_OF_NOTES[kind]}/${ref}`, summary) : summary, ms > 0 && h("span.muted", ` ${duration(ms)}`)];
  return h("li", title, detail != null && fold("Details", () => data(detail)));
}

function timeOf(step) {
  const paused = elapsed(step) - step.execution_time_ms;
  return [
    step.ended_at && ` ${duration(elapsed(step))}`,
    h("span.muted", paused >= 100 && step.node_type !== "loop" && ` (${duration(paused)} of it waiting)`, step.started_at && `${step.ended_at ? " ·" : ""} started ${date(step.started_at, "medium")}`),
  ];
}

function stepView(step) {
  if (step.status === "skipped") return h("p.muted", "The run did not come this way.");
  const trace = h("ul.trace");
  const input = isRecord(step.input) ? Object.fromEntries(Object.entries(step.input).map(([label, output]) => [label, essence(output)])) : {};
  return h("div.stack",
    h("p", badge(step.status), timeOf(step)),
    step.requests_sent > 0 && h("p", h("strong", `${count(step.requests_sent, "request")} sent.`)),
    step.error && h("pre.failure", step.error),
    step.trace?.length > 0 && [trace, paged(trace, step.trace, traceNote, 50)],
    h("div.halves", h("div", h("h3", "Input"), data(input)), h("div", h("h3", "Output"), data(essence(step.output)))));
}

export function nodeView(node, steps) {
  const shown = steps.findLast((step) => step.status === "error") ?? steps.findLast((step) => step.status !== "skipped");
  function pass(step, i) {
    const attempts = steps.filter((other) => roundOf(other) === roundOf(step));
    const title = [roundOf(step), attempts.length > 1 && `attempt ${attempts.indexOf(step) + 1}`].filter(Boolean).join(", ") || `Step ${i + 1}`;
    return [
      step.omitted_before > 0 && h("p.plain-row.muted", `${count(step.omitted_before, "step")} in between are not shown.`),
      fold([`${sentence(title)} `, badge(step.status)], () => stepView(step), step === shown),
    ];
  }
  return card([node.label, " ", h("span.muted", typeName(node.type))],
    steps.length === 0 ? h("p.muted", "The run has not reached this node.") : steps.length === 1 ? stepView(steps[0]) : h("div.folds", steps.map(pass)),
    fold("Settings", () => settings(node)));
}
