import { api, live, url } from "../api.js";
import { fill, h, redraw } from "../dom.js";
import { sentence, when } from "../format.js";
import { attempt, command, empty, fold, heading, labelOf, link, pager } from "../parts.js";
import { changesTo } from "./editform.js";
import { statusBadge } from "./sequel.js";
import { finalTally, totalsLine } from "./totals.js";

const KINDS = {
  text: "Text", request: "Request", requests: "Requests", list: "List", code: "Code", tool: "Tool call", step: "Step", interrupted: "Cut off", changes: "Changes",
};

export const origin = ({ owner }) =>
  (owner.kind === "flow" ? [owner.name || "Workflow", owner.step].join(" › ") : `${owner.kind === "changes" ? "Project" : "Profile"} ${owner.name}`);

/** The difference that an edit made, which a list does not carry. */
function editOf({ id }) {
  const shown = h("div");
  attempt(shown, async () => {
    const a = await api(url`v1/approvals/${id}`);
    fill(shown, changesTo(a, a.edit));
  })();
  return shown;
}

function decided(a) {
  const { by, at, reason } = a.decision;
  return [
    h("span", labelOf(a.status), a.status !== "expired" && ` by ${by.name}`, " ", when(at), reason && a.status !== "expired" && [": ", h("q", reason.slice(0, 300))]),
    a.outcome && h("span.muted", sentence(a.outcome.summary.slice(0, 300))),
  ];
}

function row(a) {
  const open = a.status === "pending";
  return h("li", h("a.inbox-row", { href: url`approvals/${a.id}` },
    h("span.kind", KINDS[a.kind] ?? a.kind),
    h("span.inbox-main",
      h("strong", a.summary.slice(0, 500)),
      a.count > 0 && h("span", totalsLine(finalTally(a)), a.status === "edited" && h("span.muted", ` (asked: ${totalsLine(a)})`)),
      h("span.muted", origin(a).slice(0, 200), ` · ${a.asked_by.name} asked `, when(a.created_at)),
      !open && decided(a)),
    h("span.inbox-side.muted", open ? ["Expires ", when(a.expires_at)] : statusBadge(a))),
  a.status === "edited" && fold("What the edit changed", () => editOf(a)));
}

export async function inboxPage({ query, me, signal }) {
  const all = query.has("all"), list = h("div");
  const nothing = () => empty(all ? "Nothing has been asked yet" : "Nothing is waiting for you",
    "Requests appear here by themselves. They come from ", link("flows", "workflows"), " with a gate, and from profiles with ", command("ask"), " rules or ", command("require_approval = true"), ".");
  await live(signal, url`v1/approvals?status=${all ? "all" : "pending"}&before=${query.get("cursor") ?? ""}`, ({ approvals, next }) =>
    redraw(list, approvals.length ? h("ul.inbox", approvals.map(row)) : nothing(), pager(query, next)));
  const tab = (href, label, current) => h("a", { href, "aria-current": current && "true" }, label);
  return [
    heading("Approvals", {
      about: me.can("review") ? "Nothing here happens until a person says yes." : "What this token has asked for. A reviewer decides.",
      actions: h("div.tabs", tab("approvals", "Waiting", !all), tab("approvals?all", "History", all)),
    }),
    list,
  ];
}
