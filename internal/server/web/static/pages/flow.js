import { api, exactNumbers, url } from "../api.js";
import { data } from "../data.js";
import { fill, h } from "../dom.js";
import { count, date, shortID, when } from "../format.js";
import { drawGraph, typeName } from "../graph.js";
import { code } from "../highlight.js";
import { attempt, button, card, confirmed, heading, link, notice } from "../parts.js";
import { fileURL, nodeEditor } from "./flowedit.js";
import { checkView, flowRunList } from "./flows.js";
import { latestVersion, newerNotice, startForm } from "./flowstart.js";

export function settings({ data: { label, codeSource, ...rest } }) {
  return [typeof codeSource === "string" && code(codeSource, "python"), Object.keys(rest).length > 0 && data(rest)];
}

export async function flowPage({ id, query, me, signal, go }) {
  const again = query.get("again");
  const [flow, latest, earlier] = await Promise.all([
    api(url`v1/flows/${id}?version=${query.get("version") ?? 0}`, { signal }), latestVersion(id, signal), again && api(url`v1/flow-runs/${again}/input`, { signal }),
  ]);
  const { name, version } = flow, runs = await flowRunList(name, query, signal), problem = h("div");
  const mayEdit = me.can("admin") && version === latest && exactNumbers;
  const chosen = h("div", h("p.muted", `Choose a node to see${mayEdit ? " or change" : ""} its settings.`));

  function showNode(nodeID) {
    const node = flow.graph.nodes.find((n) => n.id === nodeID), failure = h("div");
    const edit = attempt(failure, async () => fill(chosen, await nodeEditor(flow, node, go, () => showNode(nodeID))));
    graph.select(nodeID);
    fill(chosen, h("section.card",
      h("div.heading-row", h("h2", node.label, " ", h("span.muted", typeName(node.type))), mayEdit && h("div.actions", button("Edit this node", edit))), failure, settings(node)));
  }
  const graph = drawGraph(flow.graph, async (nodeID) => {
    const editing = chosen.querySelector(".footer");
    if (!editing || (await confirmed("Leave this edit?", h("p", "What you have changed in this node is not saved."), "Yes, leave it"))) showNode(nodeID);
  });
  const remove = attempt(problem, async () => {
    const warning = h("p", `This forgets ${latest > 1 ? `all ${latest} versions` : "it"}, and stops its schedule. Its runs stay, and open ones go on.`);
    if (!(await confirmed(`Delete ${name}?`, warning, "Yes, delete it"))) return;
    await api(url`v1/flows/${name}`, { method: "DELETE" });
    await go("flows");
  });
  const lapse = ({ reason, ticks, last }) => notice("wait", `${count(ticks, "scheduled run")} ${reason}, the last on ${date(last)}.`);
  const start = card("Start a run", again && h("p.muted", "With the input of ", link(url`flow-runs/${again}`, shortID(again)), "."),
    me.can("run") ? startForm(flow, latest, earlier ? earlier.input : {}, go) : h("p.muted", "Starting a workflow needs a token with the role run or admin."));
  const starting = h("div.halves", start, card("Check", checkView(flow.check)));
  return [
    heading(name, {
      back: ["flows", "Workflows"],
      about: [`Version ${version} · profile ${flow.profile}`, flow.next_tick && [" · next run ", when(flow.next_tick)]],
      actions: [
        h("a.button", { href: url`flows/${name}/versions` }, "Versions"), h("a.button", { href: fileURL(name, version), download: true }, "Export"),
        me.can("admin") && button("Delete", remove, "danger"),
      ],
    }),
    h("div.stack.wide", problem, version < latest && newerNotice(name, version, latest), flow.graph.description && h("p", flow.graph.description), flow.lapses?.slice(0, 3).map(lapse),
      again && starting, graph.element, chosen, !again && starting, runs),
  ];
}
