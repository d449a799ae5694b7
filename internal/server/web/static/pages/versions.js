// A saved workflow's versions, and what changed between two of them.
import { api, url } from "../api.js";
import { outline } from "../data.js";
import { diff } from "../diff.js";
import { h, paged } from "../dom.js";
import { when } from "../format.js";
import { card, field, heading, link, notice, select, table } from "../parts.js";
import { fileOf, fileURL } from "./flowedit.js";
import { callerName } from "./flows.js";

/** Splits a file into titled texts: its own settings, each node, its edges and the nodes' places. */
function partsOf({ nodes, edges, ...own }) {
  const labels = new Map(nodes.map(({ id, data }) => [String(id), String(data?.label ?? id)])), label = (id) => labels.get(String(id)) ?? String(id);
  const edge = ({ source, target, sourceHandle: from, targetHandle: to }) => `${label(source)}${from ? ` (${from})` : ""} → ${label(target)}${to ? ` (${to})` : ""}`;
  return new Map([
    ["file", ["The workflow", outline(own)]],
    ...nodes.map(({ id, data, position, ...rest }) => [`node ${id}`, [`Node ${label(id)}`, [outline(rest), outline(data ?? {})].join("\n")]]),
    ["edges", ["Edges", (edges ?? []).map(edge).join("\n")]],
    ["places", ["Order and places of the nodes", nodes.map(({ id, position }) => `${id} ${position ? JSON.stringify(position) : ""}`).join("\n")]],
  ]);
}

async function differences(name, from, to, signal) {
  const [before, after] = (await Promise.all([from, to].map(({ version }) => fileOf(name, version, signal)))).map(partsOf), list = h("div.stack");
  const changed = [...new Set([...after.keys(), ...before.keys()])].filter((key) => before.get(key)?.[1] !== after.get(key)?.[1]);
  const part = (key) => h("div", h("h3", (after.get(key) ?? before.get(key))[0], !before.has(key) && " (added)", !after.has(key) && " (removed)"), diff(before.get(key)?.[1] ?? "", after.get(key)?.[1] ?? ""));
  return [
    from.profile !== to.profile && notice("wait", h("strong", `The profile changed from ${from.profile} to ${to.profile}.`)),
    changed.length > 0 ? [list, paged(list, changed, part, 50)] : h("p.muted", from.sha256 === to.sha256 ? "The file is the same." : "The nodes, their settings and the edges are the same."),
  ];
}

export async function versionsPage({ id: name, query, signal, go }) {
  const { versions } = await api(url`v1/flows/${name}/versions`, { signal });
  const find = (number) => versions.find(({ version }) => version === Number(number));
  const to = find(query.get("to")) ?? versions[0], from = find(query.get("from")) ?? find(to.version - 1) ?? to;
  const compare = (a, b) => url`flows/${name}/versions?from=${a}&to=${b}`;
  const choice = (label, { version }, address) => field(label, select({ onchange: ({ target }) => go(address(target.value), { replace: true }) }, versions.map((v) => [v.version, `Version ${v.version}`]), version));
  const cells = (v) => [
    link(url`flows/${name}?version=${v.version}`, h("strong", `Version ${v.version}`)), v.profile, callerName(v.created_by), when(v.created_at),
    h("span.actions.links", find(v.version - 1) && link(compare(v.version - 1, v.version), "Changes"), h("a", { href: fileURL(name, v.version), download: true }, "Export")),
  ];
  return [
    heading(`Versions of ${name}`, { back: [url`flows/${name}`, name] }),
    h("div.stack.wide",
      versions.length > 1 && card("What changed",
        h("div.filters", choice("From", from, (v) => compare(v, to.version)), choice("To", to, (v) => compare(from.version, v))), await differences(name, from, to, signal)),
      h("div.sheet", table(["Version", "Profile", "Saved by", "Saved", "Actions"], versions, cells))),
  ];
}
