// A reviewer's buttons. They are in no form, so that Enter in a field or on a tick box decides nothing.
import { exactNumbers } from "../api.js";
import { fill, h } from "../dom.js";
import { count } from "../format.js";
import { attempt, button, card, command, field } from "../parts.js";
import { isHeld, moreForm } from "./held.js";

export function cannotDecide(a, me) {
  return card("Someone else decides",
    h("p", me.id === a.asked_by.id ? "The token that asked cannot decide, and this is yours." : "Deciding needs a token with the role review or admin."),
    me.can("admin") && h("p.muted", "To let a reviewer in, run ", command("glovebox token create NAME --role review"), " and send them the link from ", command("glovebox token link NAME"), "."));
}

/** `edit` opens the form for an edit, and `choice` is that among a project's changes. Returns the panel, and `offer`, which draws it anew. */
export function decisionPanel(a, decide, { edit, choice }) {
  const problem = h("div"), controls = h("div.stack.tight"), panel = h("section.card.decision", h("h2", "Decision"), problem, controls);
  const deciding = (label, decision, kind) => button(label, attempt(problem, () => decide(decision())), kind);
  const approve = (label) => deciding(label, () => ({ verdict: "approve" }), "primary");

  function apply() {
    const { chosen, dangerous } = choice.counts();
    const yes = deciding(`Apply ${count(chosen, "change")}`, () => (choice.edited() ? { verdict: "edit", action: choice.read() } : { verdict: "approve" }), "primary");
    yes.disabled = chosen === 0;
    const remark = chosen === 0 ? "Nothing is ticked. To apply nothing, refuse." : dangerous > 0 && `With ${count(dangerous, "dangerous file")}.`;
    return [remark && h("p.caution", { role: "status" }, remark), h("div.choices", yes, button("Refuse", refuse, "danger"))];
  }
  function offer() {
    if (choice) return fill(controls, apply());
    if (a.kind === "interrupted") {
      return fill(controls, deciding("It did not happen: do it again", () => ({ verdict: "approve" })),
        deciding("It did happen: go on", () => ({ verdict: "edit", action: { repeat: false } })), button("Stop the workflow", refuse, "danger"));
    }
    return fill(controls,
      h("div.choices", approve(a.count > 1 ? `Approve all ${a.count}` : "Approve"), (exactNumbers || typeof a.action === "string") && button("Edit", edit), button("Refuse", refuse, "danger")),
      isHeld(a) && button("Allow more like this", allowMore));
  }
  function back() {
    fill(problem);
    offer().querySelector("button.danger").focus();
  }
  function refuse() {
    const reason = h("textarea", { rows: 3, required: true, maxlength: 1000 });
    function refusal() {
      if (reason.value.trim()) return { verdict: "refuse", reason: reason.value };
      reason.focus();
      throw new Error("Say why, so that whoever asked knows what to change.");
    }
    fill(controls, field("Reason", reason, "Whoever asked will see it."), h("div.pair", button("Back", back), deciding("Refuse", refusal, "destroy")));
    reason.focus();
  }
  function allowMore() {
    const { view, read } = moreForm(a);
    const approveMore = attempt(problem, () => read() && decide({ verdict: "approve", more: read() }));
    fill(controls, view, button("Approve this and more", approveMore, "primary"), button("Back", back)).querySelector("input").focus();
  }
  offer();
  return { panel, offer };
}
