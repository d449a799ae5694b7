// What came of a decision. Green is only for what is known to have gone well.
import { url } from "../api.js";
import { h } from "../dom.js";
import { sentence } from "../format.js";
import { badge, labelOf, link, notice, table, toneOf } from "../parts.js";
import { allowedMore, isHeld } from "./held.js";
import { briefOfRequest } from "./requesteditor.js";

export const isGranted = (a) => a.status === "approved" || a.status === "edited";

/** The label and the tone of an outcome, or of one of its requests. */
function judge({ status, http_status: answer, details, untried }, work) {
  if (untried) return ["Not sent yet", "wait"];
  if (work === "running" && ["partly_sent", "may_have_been_sent"].includes(status)) return ["Sending", "busy"];
  if (status === "sent" && answer >= 300) return answer >= 400 ? [`Failed with ${answer}`, "bad"] : [`Answered ${answer}`, "wait"];
  if (status === "sent") return ["Sent", answer ? "good" : "quiet"];
  return status === "applied" && details ? ["Applied in part", "wait"] : [labelOf(status), toneOf(status)];
}

export const statusBadge = (a, work) => (a.outcome ? badge(a.outcome.status, ...judge(a.outcome, work)) : badge(a.status));

function requestOutcomes(requests, outcomes) {
  const cells = (one, i) => [
    h("span.muted", i + 1), requests[i] && briefOfRequest(requests[i]).slice(0, 200),
    [badge(one.status, ...judge(one)), one.http_status < 300 && h("span.muted", ` ${one.http_status}`), one.error && h("small.muted", one.error)],
  ];
  return h("div.sheet.outcomes", table(["No.", "Request", "Outcome"], outcomes, cells));
}

export const workIsOpen = (work) => ["queued", "running", "waiting", "pending"].includes(work);

function workNotice({ owner }, work, me) {
  const noun = owner.kind === "flow" ? "workflow" : "run";
  const state = { pending: "waits for another decision", waiting: "waits for a timer", queued: "is queued", running: "is running", ok: "ended well", success: "ended well", error: "failed" }[work];
  return notice(work === "pending" ? "quiet" : toneOf(work), h("strong", `The ${noun} ${state ?? `ended: ${labelOf(work).toLowerCase()}`}. `),
    me && link(url`${owner.kind === "flow" ? "flow-runs" : "runs"}/${owner.id}`, `Open the ${noun}`));
}

/** A withdrawn request has only its reason, since a yes to more like another may have sent it. */
export function sequelView(a, work, me) {
  if (isHeld(a) && (a.status === "refused" || a.status === "expired")) return notice("quiet", h("strong", "Not sent."));
  const { summary, details = [], requests } = a.outcome ?? {}, lines = details.map((line) => h("p.text", line));
  return [
    a.outcome && notice(judge(a.outcome, work)[1], h("strong", sentence(summary)), !a.decision.more && lines),
    a.decision?.more && notice("quiet", allowedMore(a), lines),
    a.kind === "requests" && requests && requestOutcomes(a.edit ?? a.action, requests),
    work && workNotice(a, work, me),
  ];
}
