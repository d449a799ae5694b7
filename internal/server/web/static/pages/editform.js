// Changing an action before it is approved.
import { asText, isRecord, outline } from "../data.js";
import { diff } from "../diff.js";
import { fill, h } from "../dom.js";
import { attempt, button, card, field, notice } from "../parts.js";
import { sourceField } from "../source.js";
import { listEditor, recordEditor, valueEditor } from "./editor.js";
import { isHeld } from "./held.js";
import { briefOfRequest, outlineRequest, requestEditor } from "./requesteditor.js";
import { totalsLine, unreadNotices } from "./totals.js";

const TYPING_PAUSE = 150;

/** For recordEditor: the member of this name is edited as code. */
export const codeIn = (member) => (name, value) => (name === member && typeof value === "string" ? codeEditor(value) : null);

function codeEditor(source) {
  const { input, view } = sourceField("Code", { value: source, rows: Math.min(24, source.split("\n", 24).length + 3) }), untouched = input.value; // a text area rewrites line ends
  return { view, read: () => (input.value === untouched ? source : input.value) };
}

function editorOf(a) {
  const { kind, action } = a;
  if (kind === "request") return requestEditor(action, isHeld(a));
  if (kind === "requests") return listEditor(action, requestEditor, briefOfRequest);
  if (Array.isArray(action)) return listEditor(action);
  return isRecord(action) ? recordEditor(action, codeIn("code")) : valueEditor("Text", action, true);
}

/** While an edit of a batch changes only bodies, and drops requests, a line for each body says it all. */
function batchOutline(asked, edited) {
  const head = ({ body, ...rest }) => outlineRequest(rest), places = new Map(asked.map((request, i) => [head(request), i + 1]));
  const brief = places.size === asked.length && edited.every((request) => places.has(head(request)));
  return (all) => (brief ? all.map((request) => `${places.get(head(request))}. ${request.body ? asText(request.body) : asText(request.url)}`).join("\n") : all.map(outlineRequest).join("\n\n"));
}

export function changesTo({ kind, action }, edited) {
  const layOut = { request: outlineRequest, requests: kind === "requests" && batchOutline(action, edited), changes: (all) => all.map(({ path }) => path).join("\n") }[kind] ?? outline;
  return diff(layOut(action), layOut(edited));
}

/** The edit that is sent is the one whose difference and totals are on the screen, and which the server has checked. */
export function editForm(a, { decide, preview }, cancel) {
  const { view, read } = editorOf(a), problem = h("div"), changes = h("div.stack"), verdict = h("div", { role: "status" });
  const reason = h("input", { maxlength: 1000 });
  const send = button("Approve with these changes", attempt(problem, () => decide({ verdict: "edit", action: edited, reason: reason.value })), "primary");
  let edited, timer, turn = 0;
  async function compare() {
    const own = turn;
    try {
      const action = read(), same = JSON.stringify(action) === JSON.stringify(a.action);
      fill(changes, same ? h("p.muted", "Nothing has been changed yet.") : changesTo(a, action));
      const tally = same ? a : await preview(action);
      if (own !== turn) return;
      edited = action;
      send.disabled = same;
      changes.prepend(...unreadNotices(tally));
      fill(verdict, tally.count > 0 && h("p", h("strong", same ? "Now: " : "New total: ", totalsLine(tally, 6)), !same && h("small.muted.before", `Was ${totalsLine(a, 6)}`)));
    } catch (error) {
      if (own === turn) fill(verdict, notice("bad", error.message));
    }
  }
  function oninput() {
    send.disabled = true;
    turn++;
    clearTimeout(timer);
    timer = setTimeout(compare, TYPING_PAUSE);
  }
  compare();
  return card("Edit before approving",
    h("div.stack", { oninput }, view), h("h3", "Your changes"), changes, field("Note for the record (optional)", reason),
    h("div.stack.tight.footer", verdict, problem, h("div.actions", send, button("Cancel", cancel))));
}
