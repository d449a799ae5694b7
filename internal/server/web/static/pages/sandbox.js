import { api, live, request, url } from "../api.js";
import { fill, h, paged, redraw } from "../dom.js";
import { bytes, count, date, duration, limitsOf, sentence, shortID, when } from "../format.js";
import { attempt, button, callerOf, card, confirmed, facts, field, gauge, heading, notice, rules, submit } from "../parts.js";
import { fileRow } from "./files.js";
import { waitingRequests } from "./outcome.js";
import { commandsCard } from "./sandboxcommands.js";
import { labelsOf, quotaGauges, stateBadge } from "./sandboxes.js";

/** A card whose content is read on demand, since each look counts as a use of the sandbox. Returns {view, look}. */
function looking(title, address, draw) {
  const content = h("div.stack"), problem = h("div");
  let turn = 0, drawn;
  async function look() {
    const own = ++turn, asked = address(), answer = await api(asked).catch((error) => error);
    if (own !== turn) return;
    fill(problem, answer instanceof Error && notice("bad", answer.message));
    // Drawing the same again would close what the reader had opened.
    if (!(answer instanceof Error) && drawn !== (drawn = asked + JSON.stringify(answer))) fill(content, draw(answer));
  }
  return { look, view: h("section.card", h("div.heading-row", h("h2", title), h("div.actions", button("Refresh", look, "quiet"))), problem, content) };
}

function filesCard(path) {
  const at = (names) => `${path}/files/${names.map(encodeURIComponent).join("/")}`;
  const enter = (names, label) => h("button.folder", { type: "button", onclick: () => ((folder = names), files.look()) }, label);
  let folder = [];
  const files = looking("Files", () => `${at(folder)}?list=true`, ({ entries }) => {
    const here = folder, list = h("div.folds");
    const row = ({ name, kind, size, target }) => (kind === "folder"
      ? h("div.plain-row", enter([...here, name], h("code", `${name}/`))) : fileRow({ path: name, size, link: target }, () => request(at([...here, name]))));
    entries.sort((a, b) => (b.kind === "folder") - (a.kind === "folder") || a.name.localeCompare(b.name));
    return [
      h("p.path", ["workspace", ...here].map((name, i) => enter(here.slice(0, i), name))),
      entries.length > 0 ? [list, paged(list, entries, row, 200, "files")] : h("p.muted", "This folder is empty."),
    ];
  });
  return files;
}

function portsCard(path) {
  const links = h("div"), problem = h("div"), other = h("input", { type: "number", min: 1, max: 65535, required: true });
  const preview = (port) => attempt(problem, async () => {
    const number = port ?? other.valueAsNumber, made = await api(`${path}/previews`, { json: { port: number } });
    fill(links, notice("quiet", h("a", { href: made.url, target: "_blank", rel: "noopener noreferrer" }, `Open port ${number}`), ` in a new tab. Whoever has this link can use the port until ${date(made.expires_at)}.`));
  });
  const listening = looking("Ports", () => `${path}/ports`, ({ ports }) =>
    (ports.length > 0 ? h("div.actions", ports.map((port) => button(`Preview ${port}`, preview(port)))) : h("p.muted", "Nothing is listening.")));
  listening.view.append(problem, links, h("form.filters", { onsubmit: preview() }, field("Another port", other), submit("Make a link", "plain")));
  return listening;
}

function details(b) {
  return card("Details", facts({
    Caller: callerOf(b.caller), Created: when(b.created_at), Labels: labelsOf(b), From: b.from && h("code", shortID(b.from)),
    Profile: b.profile, Limits: limitsOf(b.policy.limits), Network: rules(b.policy) || "None", Files: b.persistent ? "On disk" : "In memory",
    Timeout: b.status === "open" && (b.timeout ? !b.timeout.lifted && [`${sentence(b.timeout.action)} `, when(b.timeout.at)] : `${b.persistent ? "Stops" : "Ends"} after ${duration(b.idle_ms)} without a call`),
    [b.status === "open" ? "Expires" : "Ended"]: when(b.ended_at ?? b.expires_at),
  }));
}

export async function sandboxPage({ id, me, signal }) {
  const path = url`v1/sandboxes/${id}`, top = h("div"), problem = h("div"), news = h("div"), inside = h("div.stack.wide"), about = h("div"), disk = h("div.stack"), quota = h("div.stack");
  const cards = [filesCard(path), portsCard(path)], lookInside = () => isOwn() && box.state === "running" && cards.forEach(({ look }) => look());
  const isOwn = () => box.caller.id === me.id;
  const act = (action) => attempt(problem, async () => (fill(news), await action(), await refresh()));
  const post = (verb) => api(`${path}/${verb}`, { method: "POST" });
  const snapshot = act(async () => {
    const made = await post("snapshots");
    fill(news, notice("good", `Kept ${count(made.files, "file")} (${bytes(made.size)}) as `, h("code", made.id), "."));
  });
  const remove = act(async () => {
    const warning = h("p", "Whatever runs in it is stopped, and its files are removed. Its record and its snapshots stay.");
    if (await confirmed("Delete this sandbox?", warning, "Yes, delete it")) await api(path, { method: "DELETE" });
  });
  let box;

  function draw(latest) {
    const was = box;
    box = latest;
    fill(about, details(box));
    fill(disk, box.disk && [gauge("Disk", box.disk.bytes, box.disk.max_bytes, bytes), gauge("Files on disk", box.disk.files, box.disk.max_files, (n) => count(n, "", "").trim())]);
    if (was?.state === box.state && was.status === box.status) return;
    const open = box.status === "open", running = box.state === "running";
    redraw(top, heading("Sandbox", {
      back: ["sandboxes", "Sandboxes"], status: stateBadge(box), about: h("code", id),
      actions: open && [
        isOwn() && [running ? button("Pause", act(() => post("pause"))) : button("Resume", act(() => post("resume"))), button("Snapshot", snapshot)],
        (isOwn() || me.can("admin")) && button("Delete", remove, "danger"),
      ],
    }), !running && box.reason && notice("quiet", `It ${open ? "stopped" : "ended"}: ${box.reason}.`));
    const why = isOwn() ? "Resume it to see its files and ports." : `Only ${box.caller.name}, the token that created it, can open its files and ports, pause it or make a snapshot.`;
    fill(inside, open && (running && isOwn() ? cards.map(({ view }) => view) : card("Files and ports", h("p.muted", why))));
    lookInside();
  }
  const refresh = await live(signal, path, draw);
  const commands = await commandsCard(id, isOwn(), signal, lookInside);
  if (me.can("run")) await live(signal, "v1/usage", ({ tokens }) => fill(quota, tokens.filter((token) => token.id === box.caller.id).map((token) => [h("h3", `All that ${token.name} uses`), quotaGauges(token)])));
  return h("div.stack", top, problem, news, box.policy.ask && waitingRequests({ id }, signal, "sandbox"),
    h("div.columns", h("div.stack", commands, inside), h("div.stack.side", about, (box.disk || quota.firstChild) && card("Quota", disk, quota))));
}
