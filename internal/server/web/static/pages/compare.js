import { api, url } from "../api.js";
import { diff, unified } from "../diff.js";
import { h, paged } from "../dom.js";
import { sentence, shortID } from "../format.js";
import { card, empty, heading, link, notice, submit, table } from "../parts.js";
import { runList, runTable, searchField } from "./runs.js";

const isLong = ({ field: name, a, b, lines }) => lines || name === "code" || /\n|[^]{120}/.test(a + b);

function changes(title, all, names, same) {
  const short = all.filter((change) => !isLong(change)), long = h("div.stack");
  const side = (text) => (text ? h("code", text) : h("span.muted", "absent"));
  const lines = (change) => h("div", h("h3", change.field), change.lines ? unified(change.lines) : diff(change.a, change.b, { numbers: true }));
  return card(title,
    all.length === 0 && h("p.muted", same),
    short.length > 0 && table(["What", ...names], short, (change) => [[change.field, change.note && h("small.muted", sentence(change.note))], side(change.a), side(change.b)]),
    short.length < all.length && [long, paged(long, all.filter(isLong), lines, 10)]);
}

async function choose(id, query, signal, go) {
  const to = (other) => url`runs/${id}/compare?with=${other}`;
  const asked = new URLSearchParams([...query].filter(([name, value]) => value && ["search", "cursor"].includes(name)));
  function onsubmit(event) {
    event.preventDefault();
    const text = event.currentTarget.elements.search.value.trim();
    go(/^run_[0-9a-f]{20,}$/.test(text) ? to(text) : url`runs/${id}/compare?search=${text}`);
  }
  function draw(runs) {
    const others = runs.filter((run) => run.id !== id);
    if (others.length > 0) return h("div.sheet", runTable(others, (run) => to(run.id)));
    return asked.size > 0 ? empty("No other run matches", "Try other words.") : empty("There is no other run yet", "Run the code again, and come back to see what changed.");
  }
  return [h("form.filters", { onsubmit }, searchField(query), submit("Find", "plain")), await runList(asked, query, signal, draw)];
}

export async function comparePage({ id, query, signal, go }) {
  const other = query.get("with"), back = [url`runs/${id}`, shortID(id)];
  if (!other) return [heading("Compare with…", { back, about: "Choose the other run." }), await choose(id, query, signal, go)];
  const { given, outcome, unknown } = await api(url`v1/runs/${other}/diff/${id}`, { signal });
  const names = [shortID(other), shortID(id)], partly = "No difference in what was kept.";
  return [
    heading("What changed", { back, about: ["From ", link(url`runs/${other}`, names[0]), " (−) to ", link(url`runs/${id}`, names[1]), " (+)."] }),
    h("div.stack",
      unknown && notice("wait", h("strong", "Not everything could be compared."), unknown.map((line) => h("p", `${line.replace(/run_\w+/, shortID).replace(/^the/, "The")}.`))),
      changes("What they were given", given, names, unknown ? partly : "The same code, inputs, packages, image and policy."),
      changes("What came of them", outcome, names, unknown ? partly : "The same status, output and files.")),
  ];
}
