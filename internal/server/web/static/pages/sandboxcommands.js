// A kept sandbox's commands, and the output of one as it comes. Watching does not keep the sandbox from being idle.
import { api, live, poll, url } from "../api.js";
import { fill, h, paged, redraw } from "../dom.js";
import { shortID, when } from "../format.js";
import { attempt, badge, button, card, link } from "../parts.js";
import { liveTerminal } from "../terminal.js";

const isScript = (argv) => /(^|\/)(ba)?sh$/.test(argv[0]) && argv.length === 3 && /^-l?c$/.test(argv[1]);
const textOf = ({ argv }) => (isScript(argv) ? argv[2] : argv.map((word) => (/^[^\s"']+$/.test(word) ? word : JSON.stringify(word))).join(" "));
const decode = (chunk) => chunk.text ?? new TextDecoder().decode(Uint8Array.from(atob(chunk.base64 ?? ""), (byte) => byte.charCodeAt(0)));

function outputOf(path, id, signal, mayStop) {
  const printed = liveTerminal(), state = h("span.muted", "Nothing has been printed yet."), problem = h("div");
  const stop = mayStop && h("span", button("Stop it", attempt(problem, () => api(url`v1/runs/${id}/cancel`, { method: "POST" })), "danger"));
  let offset = 0;
  poll(signal, 100, async () => {
    const out = await api(`${path}/output?offset=${offset}&wait=20`, { signal });
    if (offset > 0 && out.offset !== offset) printed.add(out.offset > offset ? "\n[some output was dropped]\n" : "\n[all that the record has:]\n");
    printed.add((out.chunks ?? []).map(decode).join(""));
    offset = out.next_offset;
    fill(state, out.done ? `It ended with exit code ${out.exit_code}${offset > 0 ? "" : ", and printed nothing"}.` : offset === 0 && "Nothing has been printed yet.");
    if (out.done && stop) stop.remove();
    return !out.done;
  });
  return [printed.element, problem, h("div.heading-row", state, h("div.actions", link(url`runs/${id}`, `Open ${shortID(id)}`), stop))];
}

/** Follows the newest command until the reader chooses one. `onchange` is told when one starts or ends. */
export async function commandsCard(sandbox, isOwn, signal, onchange) {
  const path = url`v1/sandboxes/${sandbox}/commands`, list = h("div"), output = h("div.stack.tight");
  let all, chosen, shown, watching;
  function draw() {
    const current = all.find(({ id }) => id === chosen) ?? all[0], rows = h("div.commands");
    const row = (c) => h("button.command-row", { type: "button", "data-key": c.id, "aria-pressed": String(c === current), onclick: () => ((chosen = c.id), draw()) },
      h("code", textOf(c).slice(0, 300)), h("span.muted.word", when(c.created_at)), badge(c.status));
    const scrolled = list.firstChild?.scrollTop;
    redraw(list, all.length > 0 ? [rows, paged(rows, all, row, 200)] : h("p.muted", "None yet. Each appears here as it starts."));
    rows.scrollTop = scrolled;
    if (!current || current.id === shown) return;
    watching?.abort();
    [shown, watching] = [current.id, new AbortController()];
    fill(output, outputOf(`${path}/${shown}`, shown, AbortSignal.any([signal, watching.signal]), isOwn && current.status === "running"));
  }
  await live(signal, path, ({ commands }) => {
    if (all) onchange();
    all = commands;
    draw();
  });
  return card("Commands", list, output, h("small", link(url`runs?parent=${sandbox}`, "All its calls, with cells of code")));
}
