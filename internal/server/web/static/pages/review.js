import { api, exactNumbers, poll, url } from "../api.js";
import { data, essence, isRecord, outline } from "../data.js";
import { diff } from "../diff.js";
import { fill, h, hasHidden } from "../dom.js";
import { date, shortDigest, shortID, when } from "../format.js";
import { attempt, badge, button, card, command, empty, facts, field, fold, heading, labelOf, link, notice, submit, toneOf } from "../parts.js";
import { finalAction, showAction } from "./action.js";
import { chooser } from "./changes.js";
import { editor } from "./editor.js";
import { heldContext, isHeld, moreForm, outlineRequest, requestEditor, sending, statusOf } from "./held.js";
import { origin } from "./inbox.js";

const DEAD_LINKS = {
  403: ["This link is wrong", "It opens no approval"],
  409: ["This link has been used", "There is nothing left to decide"],
  410: ["This link has expired", "Nobody decided in time"],
};

export async function reviewPage({ id, query, me, signal }) {
  const path = url`web/reviews/${id}`, page = h("div");
  // A key that is not one cannot go in a header, and is as wrong as any other.
  const headers = query.has("key") ? { "Glovebox-Review-Key": encodeURIComponent(query.get("key")) || "none" } : {};
  let shown;

  function draw(review) {
    const changed = shown !== undefined;
    shown = review.approval;
    fill(page, reviewView(review, me, decide));
    if (changed) page.querySelector(".outcome")?.focus();
  }
  async function decide(decision) {
    draw(await api(path, { headers, json: { ...decision, digest: shown.digest } }));
  }
  function deadLink(error) {
    if (!query.has("key") || !DEAD_LINKS[error.status]) throw error;
    shown = null;
    const [title, meaning] = DEAD_LINKS[error.status];
    fill(page, h("div.narrow", heading(title),
      empty(meaning, error.message, ". ", link(url`approvals/${id}`, me ? `Open it as ${me.name}` : "Sign in to see it"))));
  }
  const open = () => shown?.status === "pending";
  async function followOutcome() {
    const { outcome: was, decision } = shown;
    if (!isHeld(shown) || !was || (was.status === "sent" && !decision.more)) return false;
    // A used link tells less than a reviewer's session does.
    const outcome = await api(`${path}/outcome`, { headers: me?.can("review") ? {} : headers, signal });
    if (JSON.stringify(outcome) === JSON.stringify(was)) return;
    shown.outcome = outcome;
    page.querySelector(".heading .badge").replaceWith(badge(statusOf(shown)));
    fill(page.querySelector(".sending"), sending(shown));
  }

  await api(path, { headers, signal }).then(draw, deadLink);
  // A page that has gone stale closes itself. It never swaps one open action for another under the reader.
  poll(signal, 3000, async () => {
    if (!open()) return false;
    await api(path + url`?seen=${shown.digest}`, { headers, signal }).then(
      (review) => open() && review && review.approval.status !== "pending" && draw(review),
      (error) => open() && deadLink(error));
  });
  poll(signal, 1000, async () => (shown ? open() || followOutcome() : false));
  return page;
}

function anyHidden(value) {
  if (typeof value === "string") return hasHidden(value);
  return (isRecord(value) || Array.isArray(value)) && Object.entries(value).some(([name, member]) => hasHidden(name) || anyHidden(member));
}

function changesTo(a, edited) {
  const layOut = isHeld(a) ? outlineRequest : outline;
  return diff(layOut(a.action), layOut(edited));
}

function reviewView({ approval: a, sections, may_decide: mayDecide }, me, decide) {
  const open = a.status === "pending", granted = a.status === "approved" || a.status === "edited";
  const action = card(open ? "What will happen" : granted ? "What was approved" : "What was asked",
    anyHidden(a.kind === "changes" ? a.bound : finalAction(a)) && notice("wait", "This contains characters that are invisible or change the direction of text. Each is shown by its code."),
    showAction(a, sections),
    a.status === "edited" && a.kind !== "changes" && [h("h3", "Changes from what was asked"), changesTo(a, a.edit)]);
  const editing = h("div", { hidden: true });
  return [
    heading(a.summary, { back: me && ["approvals", "Approvals"], status: statusOf(a) }),
    !open && outcome(a),
    isHeld(a) ? h("div.stack.sending", { role: "status" }, sending(a)) : a.outcome && notice(a.outcome.status === "failed" ? "bad" : a.outcome.details ? "wait" : "good", h("strong", a.outcome.summary), a.outcome.details?.map((line) => h("p.text", line))),
    h("div.columns",
      h("div.stack", action, editing, isHeld(a) ? heldContext(a.context) : why(a.context)),
      h("div.stack.side", card("Request", details(a, me)), open && (mayDecide ? choices(a, decide, action, editing) : cannotDecide(a, me)))),
  ];
}

function outcome(a) {
  const { status, decision } = a;
  const tone = isHeld(a) && a.outcome ? "quiet" : toneOf(status); // a yes does not say that it was sent
  const by = status !== "expired" && ` by ${decision.by.name}`;
  return h(`div.notice.outcome.${tone}`, { tabindex: -1, role: "status" },
    h("strong", labelOf(status), by), ` on ${date(decision.at)}.`,
    status === "expired" ? " Nobody decided in time, which counts as a refusal." : decision.reason && h("p.text", decision.reason));
}

function why(context) {
  if (context == null || Object.keys(context).length === 0) return null;
  const content = isRecord(context) ? Object.entries(context).map(([step, output], i) => fold(step, () => data(essence(output)), i < 2)) : data(context);
  return card("Why", h("p.muted", "The data that led here, latest step first."), h("div.folds", content));
}

function details(a, me) {
  const sandbox = isHeld(a) && a.owner.id.startsWith("sbx_") && a.owner.id;
  const run = a.owner.kind === "changes" || sandbox ? a.owner.step : a.owner.id;
  const work = a.owner.kind === "flow" ? url`flow-runs/${run}` : run?.startsWith("run_") && url`runs/${run}`;
  return facts({
    "Asked by": [a.asked_by.name, h("span.muted", ` (${a.asked_by.entrance})`)],
    Asked: when(a.created_at),
    From: me && work && !isHeld(a) ? link(work, origin(a)) : origin(a),
    Run: isHeld(a) && run && (me ? link(work, shortID(run)) : shortID(run)),
    Sandbox: sandbox && (me ? link(url`runs?parent=${sandbox}`, shortID(sandbox)) : shortID(sandbox)),
    Expires: a.status === "pending" && [when(a.expires_at), h("small.muted", date(a.expires_at))],
    Digest: h("code", { title: a.digest }, shortDigest(a.digest)),
  });
}

function cannotDecide(a, me) {
  return card("Someone else decides",
    h("p", me.id === a.asked_by.id ? "The token that asked cannot decide, and this is yours." : "Deciding needs a token with the role review or admin."),
    me.can("admin") && h("p.muted", "To let a reviewer in, run ", command("glovebox token create NAME --role review"), " and send them the link from ", command("glovebox token link NAME"), "."));
}

function choices(a, decide, action, editing) {
  const problem = h("div"), controls = h("div.stack");
  const panel = card("Decision", problem, controls);

  function offer() {
    panel.hidden = action.hidden = false;
    editing.hidden = true;
    fill(controls,
      button(a.count > 1 ? `Approve all ${a.count}` : "Approve", attempt(problem, () => decide({ verdict: "approve" })), "primary"),
      isHeld(a) && button("Allow more like this", allowMore),
      h("div.pair", (exactNumbers || typeof a.action === "string") && button(a.kind === "changes" ? "Choose" : "Edit", edit), button("Refuse", refuse, "danger")));
  }
  function back() {
    offer();
    controls.querySelector(".pair button").focus();
  }
  function refuse() {
    const reason = h("textarea", { rows: 3, required: true, maxlength: 1000 });
    fill(controls, h("form.stack", { onsubmit: attempt(problem, () => decide({ verdict: "refuse", reason: reason.value })) },
      field("Reason", reason, "Whoever asked will see it."), h("div.pair", button("Back", back), submit("Refuse", "destroy"))));
    reason.focus();
  }
  function allowMore() {
    const { view, read } = moreForm(a);
    fill(controls, h("form.stack", { onsubmit: attempt(problem, () => decide({ verdict: "approve", more: read() })) },
      view, submit("Approve this and more"), button("Back", back))).querySelector("input").focus();
  }
  function edit() {
    panel.hidden = action.hidden = true;
    editing.hidden = false;
    fill(editing, editForm(a, decide, back)).querySelector("textarea, input")?.focus();
  }
  offer();
  return panel;
}

/** The edit that is sent is the one whose difference is on the screen. */
function editForm(a, decide, cancel) {
  const { view, read } = a.kind === "changes" ? chooser(a) : isHeld(a) ? requestEditor(a.action) : editor(a.action);
  const problem = h("div"), changes = h("div"), send = submit("Approve with these changes");
  const reason = h("input", { maxlength: 1000 });
  let edited, timer;
  function compare() {
    try {
      edited = read();
      send.disabled = JSON.stringify(edited) === JSON.stringify(a.action);
      fill(changes, send.disabled ? h("p.muted", "Nothing has been changed yet.") : changesTo(a, edited));
    } catch (error) {
      fill(changes, notice("wait", error.message));
    }
  }
  function oninput() {
    send.disabled = true;
    clearTimeout(timer);
    timer = setTimeout(compare, 150);
  }
  compare();
  return card("Edit before approving",
    h("form.stack", { onsubmit: attempt(problem, () => decide({ verdict: "edit", action: edited, reason: reason.value })) },
      h("div.stack", { oninput }, view), h("h3", "Your changes"), changes,
      field("Note for the record (optional)", reason), problem, h("div.actions", send, button("Cancel", cancel))));
}
