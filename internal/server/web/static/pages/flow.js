import { api, parse, url } from "../api.js";
import { asJSON, data } from "../data.js";
import { fill, h } from "../dom.js";
import { count, date, when } from "../format.js";
import { drawGraph, typeName } from "../graph.js";
import { code } from "../highlight.js";
import { attempt, card, field, heading, notice, submit, textArea } from "../parts.js";
import { checkView, flowRunList } from "./flows.js";

export function settings({ data: { label, codeSource, ...rest } }) {
  return [typeof codeSource === "string" && code(codeSource, "python"), data(rest)];
}

/** A field for each input. One whose default is not text takes JSON, and an empty one is left out. */
function inputField({ key, default: initial = "" }) {
  const isText = typeof initial === "string", value = isText ? initial : asJSON(initial);
  const control = textArea({ class: "mono", value, rows: Math.min(10, value.split("\n", 10).length + 1) });
  function read() {
    try {
      return control.value === "" && value === "" ? [] : [[key, isText ? control.value : parse(control.value)]];
    } catch (error) {
      throw new Error(`${key} must be JSON: ${error.message}`);
    }
  }
  return { view: field(key, control, !isText && "JSON"), read };
}

function startForm({ name, version, graph }, go) {
  const problem = h("div"), fields = graph.inputs.map(inputField);
  async function start() {
    const input = Object.fromEntries(fields.flatMap(({ read }) => read()));
    const run = await api("v1/flow-runs?async=true", { json: { flow: name, version, input } });
    await go(url`flow-runs/${run.id}`);
  }
  return h("form.stack", { onsubmit: attempt(problem, start) },
    fields.length > 0 ? fields.map(({ view }) => view) : h("p.muted", "This workflow takes no input."), problem, h("div.actions", submit("Start")));
}

export async function flowPage({ id, query, me, signal, go }) {
  const flow = await api(url`v1/flows/${id}`, { signal });
  const runs = await flowRunList(flow.name, query, signal), chosen = h("div");
  const graph = drawGraph(flow.graph, (nodeID) => {
    const node = flow.graph.nodes.find((n) => n.id === nodeID);
    graph.select(nodeID);
    fill(chosen, card([node.label, " ", h("span.muted", typeName(node.type))], settings(node)));
  });
  const lapse = ({ reason, ticks, last }) => notice("wait", `${count(ticks, "scheduled run")} ${reason}, the last on ${date(last)}.`);
  return [
    heading(flow.name, {
      back: ["flows", "Workflows"],
      about: [`Version ${flow.version} · profile ${flow.profile}`, flow.next_tick && [" · next run ", when(flow.next_tick)]],
    }),
    h("div.stack.wide", flow.graph.description && h("p", flow.graph.description), flow.lapses?.slice(0, 3).map(lapse), graph.element, chosen,
      h("div.halves",
        card("Start a run", me.can("run") ? startForm(flow, go) : h("p.muted", "Starting a workflow needs a token with the role run or admin.")),
        card("Check", checkView(flow.check))),
      runs),
  ];
}
