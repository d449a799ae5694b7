package cli

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/glovebox/glovebox/internal/project/changeset"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/service/approval"
	"github.com/glovebox/glovebox/internal/service/changes"
	"github.com/glovebox/glovebox/internal/termsafe"
	"github.com/glovebox/glovebox/sandbox"
)

// contextBytes keeps the data from pushing the action off the screen.
const contextBytes = 1500

// printApproval shows the whole of the action. Someone else's text is behind a bar,
// and the last lines are ours, so that padding cannot scroll a part away unnoticed.
func printApproval(w io.Writer, a *approval.Approval) {
	action := func(heading string, value []byte, tally store.ApprovalTally) (lines int) {
		for _, section := range approval.Describe(a.Kind, value) {
			lines += strings.Count(section.Text, "\n") + 1
			printQuoted(w, heading+": "+section.Title, section.Text)
		}
		if tally.Count > 0 {
			printQuoted(w, "In all", describeTally(tally))
		}
		return lines
	}
	fmt.Fprintf(w, "Approval %s (%s)\n", a.ID, a.Status)
	printQuoted(w, "Summary", a.Summary)
	var size string
	if review, err := changes.ReviewOf(a); err == nil {
		printChanges(w, a, review)
		size = fmt.Sprintf("%s, and %d left out", changeset.Summary(review.Changes), len(review.LeftOut)+review.MoreLeftOut)
	} else {
		size = fmt.Sprintf("%d bytes, shown above in %d lines", len(a.Action), action("Asked", a.Action, a.ApprovalTally))
		if a.Edit != nil {
			action("Approved in its place", a.Edit, a.Decision.ApprovalTally)
		}
		if a.Bound != nil {
			printQuoted(w, "Also covered, and not editable", approval.Outline(a.Bound))
		}
	}
	printContext(w, a)
	field := func(name, format string, args ...any) {
		fmt.Fprintf(w, "%-9s %s\n", name, termsafe.Line(strings.TrimSpace(fmt.Sprintf(format, args...))))
	}
	fmt.Fprintln(w)
	field("For", "%s %s %s", a.Owner.ID, a.Owner.Name, a.Owner.Step)
	field("Asked by", "%s at %s", a.AskedBy, when(a.CreatedAt))
	field("Size", "%s", size)
	field("Digest", "%s", a.Digest)
	if d := a.Decision; d == nil {
		field("Expires", "%s", when(a.ExpiresAt))
	} else {
		field("Closed", "%s by %s at %s%s", a.Status, d.By, when(d.At), describeMore(a))
		field("Reason", "%s", cmp.Or(d.Reason, "none given"))
	}
	if o := a.Outcome; o != nil {
		field("Outcome", "%s, at %s", o.Summary, when(o.At))
		for _, line := range o.Details {
			field("", "%s", line)
		}
	}
}

func printContext(w io.Writer, a *approval.Approval) {
	if a.Context != nil {
		text, cut := sandbox.Cut(approval.Outline(a.Context), contextBytes)
		if cut {
			text += "\n(`glovebox approvals show ID --json` has the rest)"
		}
		printQuoted(w, "The data that led here", text)
	}
}

func printQuoted(w io.Writer, title, text string) {
	fmt.Fprintf(w, "\n%s\n  | %s\n", title, strings.ReplaceAll(termsafe.Text(text), "\n", "\n  | "))
}

func describeTally(t store.ApprovalTally) string {
	text := approval.Totals(store.ApprovalTally{Count: t.Count})
	for _, total := range t.Totals {
		text += fmt.Sprintf("\n%s: %s in %d of them, from %s to %s", termsafe.Line(total.Field),
			termsafe.Line(strings.TrimSpace(string(total.Sum)+" "+total.Currency)), total.Count, total.Min, total.Max)
		if total.Unread > 0 {
			text += fmt.Sprintf("; this leaves out %d that could not be read: %s", total.Unread, termsafe.Line(strings.Join(total.UnreadValues, ", ")))
		}
	}
	return text
}
