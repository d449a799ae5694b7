// The pieces that every page is built from.
import { fill, h, paged, spelled } from "./dom.js";
import { rulesOf, words } from "./format.js";

// A yes is not among the good: it does not say what came of the action.
const TONES = {
  good: ["ok", "success", "pass", "closed", "allowed", "intact", "applied"],
  bad: ["error", "timeout", "out_of_memory", "install_failed", "interrupted", "refused", "fail", "open", "denied", "broken", "failed", "not_sent", "partly_sent"],
  wait: ["pending", "unknown", "waiting", "paused", "may_have_been_sent"],
  busy: ["running", "queued"],
};
const LABELS = { ok: "OK", pending: "Needs approval", edited: "Approved with edits", timeout: "Timed out" };

export const toneOf = (status) => Object.keys(TONES).find((tone) => TONES[tone].includes(status)) ?? "quiet";
export const labelOf = (status) => LABELS[status] ?? words(status);
export const badge = (status, label = labelOf(status), tone = toneOf(status)) => h(`span.badge.${tone}`, label);

export const link = (href, ...children) => h("a", { href }, children);

/** A page's heading, which also names the tab. */
export function heading(title, { back, status, about, actions } = {}) {
  document.title = `${spelled(title.slice(0, 80))} · Glovebox`;
  return h("header.heading",
    back && h("a.back", { href: back[0] }, back[1]),
    h("div.heading-row", h("h1", title), typeof status === "string" ? badge(status) : status, actions && h("div.actions", actions)),
    about && h("p.muted", about));
}

export const card = (title, ...children) => h("section.card", title && h("h2", title), children);

export const empty = (title, ...advice) => h("div.empty", h("h2", title), h("p", advice));

export const notice = (tone, ...children) => h(`div.notice.${tone}`, { role: tone === "bad" ? "alert" : "status" }, children);

export const command = (text) => h("code.command", text);

/** A policy's rules, a kind to a line, or nothing if they let nothing out. */
export const rules = (policy) => rulesOf(policy) && h("span.text.mono", rulesOf(policy, "\n"));

/** A caller's name, and the entrance that it came by. */
export const callerOf = ({ name, entrance }) => [name, h("span.muted", ` (${entrance})`)];

/** Names and values. A row with no value is left out. */
export const facts = (rows) =>
  h("dl.facts", Object.entries(rows).map(([name, value]) => (value || value === 0) && h("div", h("dt", name), h("dd", value))));

/** A disclosure that draws its content when first opened. */
export function fold(summary, draw, open = false) {
  const element = h("details", { open }, h("summary", summary), open && h("div", draw()));
  if (!open) element.addEventListener("toggle", () => element.append(h("div", draw())), { once: true });
  return element;
}

/** A table, whose rows become stacks where it is too wide, so that no column is out of sight. A column that starts with ">" is for numbers. */
export function table(columns, items, cells, step = 100) {
  const names = columns.map((column) => column.replace(/^>/, ""));
  const kind = (i) => (columns[i].startsWith(">") ? ".number" : "");
  const body = h("tbody");
  const row = (item, n) => h("tr", cells(item, n).map((cell, i) => h(`td${kind(i)}`, { "data-label": spelled(names[i].slice(0, 60)) }, h("div", cell))));
  const more = paged(body, items, row, step, "rows");
  const head = h("thead", h("tr", names.map((name, i) => h(`th${kind(i)}`, { scope: "col" }, name))));
  const frame = h("div.table", h(columns.length > 3 ? "table.stacks" : "table", head, body));
  new ResizeObserver(() => frame.scrollWidth > frame.clientWidth && requestAnimationFrame(() => frame.classList.add("too-wide"))).observe(frame);
  return [frame, more];
}

export const field = (label, control, hint) => h("label.field", h("span", label), control, hint && h("small.muted", hint));

/** Options are [value, label]. */
export const select = (attributes, options, chosen) =>
  h("select", attributes, options.map(([value, label]) => h("option", { value, selected: value === chosen }, spelled(label))));

/** A chosen profile that the token cannot use stays chosen, so that no other takes its place unnoticed. */
export function profileSelect(me, attributes, chosen) {
  const options = me.profiles.map(({ name }) => [name, name]);
  if (chosen && !options.some(([name]) => name === chosen)) options.push([chosen, `${chosen} (not available)`]);
  return select(attributes, options, chosen);
}

/** A meter. Without a limit it shows only the use. */
export const gauge = (label, used, limit, format) =>
  h("div.gauge", h("span", label), h("span", format(used), h("span.muted", limit > 0 ? ` of ${format(limit)}` : ", no quota")),
    limit > 0 && h(used < limit * 0.9 ? "span.meter" : "span.meter.bad", h("span", { style: { width: `${Math.min(100, 100 * used / limit)}%` } })));

export const textArea = (attributes) => h("textarea", { spellcheck: "false", autocapitalize: "off", autocomplete: "off", ...attributes });

/** Wraps an event's handler, so that it runs once at a time and its error is shown in `problem`. */
export function attempt(problem, action) {
  let busy = false;
  return async (event) => {
    event?.preventDefault();
    if (busy) return;
    const control = event?.submitter ?? event?.currentTarget;
    busy = true;
    control?.setAttribute("aria-busy", "true");
    fill(problem);
    try {
      await action(event);
    } catch (error) {
      if (error.name !== "AbortError") fill(problem, notice("bad", error.message));
    }
    busy = false;
    control?.removeAttribute("aria-busy");
  };
}

export const button = (label, onclick, kind = "plain") => h(`button.button.${kind}`, { type: "button", onclick }, label);

export const submit = (label, kind = "primary") => h(`button.button.${kind}`, { type: "submit" }, label);

/** Asks before a step that cannot be taken back, and says whether the person agreed. */
export const confirmed = (question, explanation, yes) => new Promise((resolve) => {
  const dialog = h("dialog", { "aria-label": question, onclose: () => (dialog.remove(), resolve(dialog.returnValue === "yes")) },
    h("div.stack", h("h2", question), explanation, h("div.actions", button("Go back", () => dialog.close()), button(yes, () => dialog.close("yes"), "destroy"))));
  document.querySelector("main").append(dialog);
  dialog.showModal();
});

/** Links to the pages before and after this one, in a list that pages by a cursor. */
export function pager(query, next) {
  const to = (cursor) => {
    const changed = new URLSearchParams(query);
    cursor ? changed.set("cursor", cursor) : changed.delete("cursor");
    return `${location.pathname}?${changed}`;
  };
  return (next || query.has("cursor")) && h("div.actions.pager",
    query.has("cursor") && h("a.button", { href: to() }, "Newest"),
    next && h("a.button", { href: to(next) }, "Older"));
}
