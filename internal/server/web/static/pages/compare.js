import { api, url } from "../api.js";
import { diff } from "../diff.js";
import { h, paged } from "../dom.js";
import { shortID } from "../format.js";
import { card, empty, field, heading, link, submit, table } from "../parts.js";
import { runTable } from "./runs.js";

const isLong = ({ field: name, a, b }) => name === "code" || /\n|[^]{120}/.test(a + b);

function changes(title, all, names, same) {
  const short = all.filter((change) => !isLong(change)), long = h("div.stack");
  const side = (text) => (text ? h("code", text) : h("span.muted", "absent"));
  return card(title,
    all.length === 0 && h("p.muted", same),
    short.length > 0 && table(["What", ...names], short, (change) => [change.field, side(change.a), side(change.b)]),
    short.length < all.length && [long, paged(long, all.filter(isLong), (change) => h("div", h("h3", change.field), diff(change.a, change.b)), 10)]);
}

async function choose(id, signal, go) {
  const to = (other) => url`runs/${id}/compare?with=${other}`;
  const others = (await api("v1/runs", { signal })).runs.filter((run) => run.id !== id);
  const other = h("input", { required: true, placeholder: "run_…" });
  const onsubmit = (event) => (event.preventDefault(), go(to(other.value.trim())));
  return others.length === 0 ? empty("There is no other run yet", "Run the code again, and come back to see what changed.") : [
    h("form.filters", { onsubmit }, field("A run's id", other), submit("Compare", "plain")),
    h("div.sheet", runTable(others, (run) => to(run.id))),
  ];
}

export async function comparePage({ id, query, signal, go }) {
  const other = query.get("with"), back = [url`runs/${id}`, shortID(id)];
  if (!other) return [heading("Compare with…", { back, about: "Choose the other run." }), await choose(id, signal, go)];
  const { given, outcome } = await api(url`v1/runs/${other}/diff/${id}`, { signal });
  const names = [shortID(other), shortID(id)];
  return [
    heading("What changed", { back, about: ["From ", link(url`runs/${other}`, names[0]), " (−) to ", link(url`runs/${id}`, names[1]), " (+)."] }),
    h("div.stack",
      changes("What they were given", given, names, "The same code, inputs, packages, image and policy."),
      changes("What came of them", outcome, names, "The same status, output and files.")),
  ];
}
