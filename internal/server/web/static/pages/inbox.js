import { live, url } from "../api.js";
import { h, redraw } from "../dom.js";
import { count, when } from "../format.js";
import { badge, command, empty, heading, link, pager } from "../parts.js";
import { statusOf } from "./held.js";

const KINDS = {
  text: "Text", request: "Request", requests: "Requests", list: "List", code: "Code", tool: "Tool call", step: "Step", interrupted: "Cut off",
};

export const origin = ({ owner }) =>
  (owner.kind === "flow" ? [owner.name || "Workflow", owner.step].join(" › ") : `${owner.kind === "changes" ? "Project" : "Profile"} ${owner.name}`);

function row(a) {
  const open = a.status === "pending";
  return h("li", h("a.inbox-row", { href: url`approvals/${a.id}` },
    h("span.kind", KINDS[a.kind] ?? a.kind),
    h("span.inbox-main",
      h("strong", a.summary.slice(0, 500)),
      h("span.muted", a.count > 0 && `${count(a.count, "item")} · `, origin(a).slice(0, 200), ` · ${a.asked_by.name} asked `, when(a.created_at))),
    h("span.inbox-side.muted", open ? ["Expires ", when(a.expires_at)] : badge(statusOf(a)))));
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
      actions: h("div.tabs", tab("approvals", "Waiting", !all), tab("approvals?all", "All", all)),
    }),
    list,
  ];
}
