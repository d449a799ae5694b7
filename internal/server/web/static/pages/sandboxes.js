import { api, live, url } from "../api.js";
import { h, redraw } from "../dom.js";
import { bytes, count, shortID, when } from "../format.js";
import { attempt, badge, button, card, command, confirmed, empty, gauge, heading, link, table } from "../parts.js";

export const stateBadge = ({ status, state }) => badge(status === "ended" ? "ended" : state);

export const labelsOf = ({ metadata = {} }) => Object.entries(metadata).map(([key, value]) => `${key}=${value}`).join(", ");

export const quotaGauges = (token) => [
  gauge("Memory", token.memory_bytes.used, token.memory_bytes.max, bytes),
  gauge("Sandboxes", token.sandboxes.used, token.sandboxes.max, String),
  gauge("Storage", token.storage_bytes.used, token.storage_bytes.max, bytes),
  token.waiting > 0 && h("small.muted", `${count(token.waiting, "call waits", "calls wait")} for room.`),
];

async function snapshotList(signal) {
  const list = h("div.stack"), problem = h("div");
  const remove = ({ id }) => attempt(problem, async () => {
    if (!(await confirmed("Delete this snapshot?", h("p", "Sandboxes that were started from it keep their files."), "Yes, delete it"))) return;
    await api(url`v1/snapshots/${id}`, { method: "DELETE" });
    await look();
  });
  const cells = (s) => [h("code", s.id), link(url`sandboxes/${s.sandbox}`, shortID(s.sandbox)), when(s.created_at), s.files, bytes(s.size), button("Delete", remove(s), "quiet")];
  const look = await live(signal, "v1/snapshots", ({ snapshots }) =>
    redraw(list, snapshots?.length > 0 && [h("h2", "Snapshots"), problem, h("div.sheet", table(["Snapshot", "Of", "Made", ">Files", ">Size", ">Action"], snapshots, cells))]));
  return list;
}

export async function sandboxesPage({ me, signal }) {
  const list = h("div"), quotas = h("div.quotas");
  const cells = (b) => [
    [link(url`sandboxes/${b.id}`, h("strong", shortID(b.id))), h("small.muted", labelsOf(b).slice(0, 200))], stateBadge(b), b.caller.name, b.profile,
    b.disk ? `${bytes(b.disk.bytes)} on disk` : "In memory", when(b.created_at),
  ];
  const inUse = (token) => token.id === me.id || token.sandboxes.used + token.storage_bytes.used + token.waiting > 0;
  const [snapshots] = await Promise.all([
    me.can("run") && snapshotList(signal),
    live(signal, "v1/sandboxes", ({ sandboxes }) => redraw(list, sandboxes?.length
      ? h("div.sheet", table(["Sandbox", "State", "Caller", "Profile", "Files", "Created"], sandboxes.toReversed(), cells))
      : empty("No sandbox is open", "Those that agents make appear here by themselves. To make one, run ", command("glovebox sandbox create"), "."))),
    me.can("run") && live(signal, "v1/usage", ({ tokens }) => redraw(quotas, tokens.filter(inUse).map((token) => card(`Quota of ${token.name}`, quotaGauges(token))))),
  ]);
  return [heading("Sandboxes", { about: "Those that keep their files and variables from call to call." }), h("div.stack.wide", list, snapshots, quotas)];
}
