import { api, live, url } from "../api.js";
import { h, redraw } from "../dom.js";
import { bytes, duration, shortID, when } from "../format.js";
import { badge, command, empty, field, heading, labelOf, link, pager, select, table } from "../parts.js";

const STATUSES = ["ok", "error", "timeout", "out_of_memory", "install_failed", "canceled", "interrupted", "queued", "running", "pending", "refused"];
const ENTRANCES = ["cli", "http", "web", "mcp", "e2b", "dify", "flow"];
const PERIODS = [["1", "Last hour"], ["24", "Last day"], ["168", "Last week"]];

export const LANGUAGES = { python: "Python", node: "JavaScript", typescript: "TypeScript", bash: "Bash", sh: "Shell" };

export const runTitle = ({ argv, name = argv?.[0], language }) => name?.slice(0, 200) || `${LANGUAGES[language] ?? "Python"} code`;

export function runTable(runs, hrefOf) {
  const measured = (run, text) => (run.usage.wall_ms > 0 || run.usage.memory_bytes > 0) && text;
  return table(["Run", "Status", "Caller", "Profile", "Started", ">Time", ">Memory"], runs, (run) => [
    link(hrefOf(run), h("strong", runTitle(run)), " ", h("code.muted", shortID(run.id))),
    badge(run.status), [run.caller.name, " ", h("span.muted", run.caller.entrance)], run.profile, when(run.created_at),
    measured(run, duration(run.usage.wall_ms)), measured(run, bytes(run.usage.memory_bytes)),
  ]);
}

/** Draws the runs that a query selects. A search reads the record for a while at a time, so it is not repeated by itself. */
export async function runList(asked, query, signal, draw) {
  const list = h("div"), searching = asked.has("search");
  function show({ runs, next }) {
    const unfinished = searching && next && !runs?.length;
    redraw(list, unfinished ? empty("No match so far", "There are older runs to search.") : draw(runs ?? []), pager(query, next));
  }
  if (searching) show(await api(`v1/runs?${asked}`, { signal }));
  else await live(signal, `v1/runs?${asked}`, show);
  return list;
}

export const searchField = (query) =>
  field("Search", h("input", { name: "search", type: "search", maxlength: 200, value: query.get("search") ?? "", placeholder: "Any text" }));

function filters(query, me, go) {
  function apply(event) {
    event.preventDefault();
    const chosen = [...new FormData(event.currentTarget)].filter(([, value]) => value);
    const name = document.activeElement.name;
    go(`runs?${new URLSearchParams(chosen)}`).then(() => document.getElementsByName(name)[0]?.focus());
  }
  const choice = (label, name, options) => field(label, select({ name }, [["", "Any"], ...options], query.get(name)));
  return h("form.filters", { onchange: apply, onsubmit: apply },
    searchField(query), query.has("parent") && h("input", { type: "hidden", name: "parent", value: query.get("parent") }), h("button", { hidden: true }),
    choice("Status", "status", STATUSES.map((status) => [status, labelOf(status)])),
    choice("Entrance", "entrance", ENTRANCES.map((name) => [name, name])),
    choice("Profile", "profile", me.profiles.map(({ name }) => [name, name])),
    choice("Started", "hours", PERIODS),
    me.can("review") && field("Caller", h("input", { name: "caller", type: "search", value: query.get("caller") ?? "", placeholder: "A token's name" })));
}

export async function runsPage({ query, me, signal, go }) {
  const asked = new URLSearchParams([...query].filter(([name]) => ["status", "entrance", "profile", "caller", "parent", "cursor", "search"].includes(name)));
  if (query.get("hours") > 0) asked.set("since", new Date(Date.now() - query.get("hours") * 3_600_000).toISOString());
  const nothing = () => asked.size > 0
    ? empty("No run matches", link("runs", "Clear the filters"), " to see them all.")
    : empty("Nothing has run yet", me.can("run") && ["Try the ", link("playground", "playground"), ". "], "Runs from ", command("glovebox run"), ", the API and workflows appear here too.");
  const list = await runList(asked, query, signal, (runs) => (runs.length > 0 ? h("div.sheet", runTable(runs, (run) => url`runs/${run.id}`)) : nothing()));
  return [heading("Runs", { about: me.can("review") ? "Every piece of code that ran, from any entrance." : "The runs of this token." }), filters(query, me, go), list];
}
