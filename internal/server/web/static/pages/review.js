import { parse, poll, request, url } from "../api.js";
import { data, essence, isRecord } from "../data.js";
import { fill, h, hasHidden } from "../dom.js";
import { date, shortDigest, shortID, when } from "../format.js";
import { callerOf, card, empty, facts, fold, heading, labelOf, link, notice, toneOf } from "../parts.js";
import { finalAction, showAction } from "./action.js";
import { changesView } from "./changes.js";
import { cannotDecide, decisionPanel } from "./decision.js";
import { changesTo, editForm } from "./editform.js";
import { heldContext, isHeld } from "./held.js";
import { origin } from "./inbox.js";
import { isGranted, sequelView, statusBadge, workIsOpen } from "./sequel.js";

const DEAD_LINKS = {
  403: ["This link is wrong", "It opens no approval"],
  409: ["This link has been used", "There is nothing left to decide"],
  410: ["This link has expired", "Nobody decided in time"],
};

export async function reviewPage({ id, query, me, signal }) {
  const path = url`web/reviews/${id}`, page = h("div");
  // A key that is not one cannot go in a header, and is as wrong as any other.
  const headers = query.has("key") ? { "Glovebox-Review-Key": encodeURIComponent(query.get("key")) || "none" } : {};
  const call = (below, options) => request(path + below, { headers, ...options });
  const read = async (below, options) => parse((await (await call(below, options)).text()) || "null");
  const decide = async (decision) => draw(await read("", { json: { ...decision, digest: shown.digest } }));
  const preview = (action) => read("/preview", { json: { action }, signal });
  let shown, work, looks = 0, wasOver;

  function draw(review) {
    const changed = shown !== undefined;
    ({ approval: shown, work } = review);
    fill(page, reviewView(review, me, { call, decide, preview }));
    if (changed) scrollTo(0, 0), page.querySelector(".outcome")?.focus({ preventScroll: true });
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
    const settled = shown.outcome?.status === "sent" ? !shown.decision.more : Boolean(shown.outcome) && !isHeld(shown);
    // The outcome is read before the work's status, so it takes one more look after the end.
    if (!isGranted(shown) || wasOver) return false;
    wasOver = work ? !workIsOpen(work) : settled;
    if (!wasOver && ++looks > 60 && looks % 10 > 0) return; // a workflow can wait for days
    // A used link tells less than a reviewer's session does.
    const sequel = await read("/outcome", { headers: me?.can("review") ? {} : headers, signal });
    if (JSON.stringify([sequel.outcome, sequel.work]) === JSON.stringify([shown.outcome, work])) return;
    ({ outcome: shown.outcome, work } = sequel);
    page.querySelector(".heading .badge").replaceWith(statusBadge(shown, work));
    fill(page.querySelector(".sequel"), sequelView(shown, work, me));
  }

  await read("", { signal }).then(draw, deadLink);
  // A page that has gone stale closes itself. It never swaps one open action for another under the reader.
  poll(signal, 3000, async () => {
    if (!open()) return false;
    await read(url`?seen=${shown.digest}`, { signal }).then(
      (review) => open() && review && review.approval.status !== "pending" && draw(review),
      (error) => open() && deadLink(error));
  });
  poll(signal, 500, async () => (shown ? open() || followOutcome() : false));
  return page;
}

function anyHidden(value) {
  if (typeof value === "string") return hasHidden(value);
  return (isRecord(value) || Array.isArray(value)) && Object.entries(value).some(([name, member]) => hasHidden(name) || anyHidden(member));
}

function reviewView({ approval: a, sections, work, may_decide: mayDecide }, me, server) {
  const open = a.status === "pending", editing = h("div", { hidden: true });
  const hidden = anyHidden(a.kind === "changes" ? a.bound : finalAction(a)) && notice("wait", "This contains characters that are invisible or change the direction of text. Each is shown by its code.");
  const choice = a.kind === "changes" && changesView(a, server.call, open && mayDecide && (() => decision.offer()));
  const action = choice ? h("div.stack.wide", hidden, choice.view) : card(titleOf(a), hidden, showAction(a, sections, server.call),
    a.status === "edited" && a.kind !== "interrupted" && [h("h3", "Changes from what was asked"), changesTo(a, a.edit)]);
  function showEditing(shown) {
    decision.panel.hidden = action.hidden = shown;
    editing.hidden = !shown;
    if (shown) fill(editing, editForm(a, server, () => showEditing(false))).querySelector("textarea, input")?.focus();
    else decision.panel.querySelector("button.plain").focus();
  }
  const decision = open && mayDecide && decisionPanel(a, server.decide, { choice, edit: () => showEditing(true) });
  return [
    heading(headline(a), { back: me && ["approvals", "Approvals"], about: choice && h("code", a.owner.name), status: statusBadge(a, work) }),
    !open && whoDecided(a),
    h("div.stack.sequel", sequelView(a, work, me)),
    h("div.columns",
      h("div.stack", action, editing, isHeld(a) ? heldContext(a.context) : why(a.context)),
      h("div.stack.side", card("Request", details(a, me)), open && (decision.panel ?? cannotDecide(a, me)))),
  ];
}

function headline({ kind, summary, owner }) {
  if (kind === "interrupted") return `“${owner.step}” was cut off`;
  return kind === "changes" ? summary.replace(` in ${owner.name}`, "") : summary;
}

function titleOf(a) {
  if (a.kind === "interrupted") return "What happened";
  return a.status === "pending" ? "What will happen" : isGranted(a) ? "What was approved" : "What was asked";
}

function whoDecided({ status, decision }) {
  const by = status !== "expired" && ` by ${decision.by.name}`;
  return h(`div.notice.outcome.${toneOf(status)}`, { tabindex: -1, role: "status" },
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
    "Asked by": callerOf(a.asked_by),
    Asked: when(a.created_at),
    From: me && work && !isHeld(a) ? link(work, a.kind === "changes" ? shortID(run) : origin(a)) : a.kind !== "changes" && origin(a),
    Run: isHeld(a) && run && (me ? link(work, shortID(run)) : shortID(run)),
    Sandbox: sandbox && (me ? link(url`sandboxes/${sandbox}`, shortID(sandbox)) : shortID(sandbox)),
    Expires: a.status === "pending" && [when(a.expires_at), h("small.muted", date(a.expires_at))],
    Digest: h("code", { title: a.digest }, shortDigest(a.digest)),
  });
}
