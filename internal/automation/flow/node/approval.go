package node

import (
	"cmp"
	"fmt"
	"time"

	"github.com/glovebox/glovebox/internal/automation/expr"
	"github.com/glovebox/glovebox/internal/service/approval"
)

// asking holds the settings that every gate shares.
type asking struct {
	summary *Field
	expires time.Duration
}

func compileAsking(s *Settings, summaryKey string) asking {
	a := asking{summary: s.Field(summaryKey, "", expr.ModeText)}
	if text := s.String("approvalExpires", ""); text != "" {
		var err error
		if a.expires, err = time.ParseDuration(text); err != nil || a.expires <= 0 || a.expires > year {
			s.fail("approvalExpires", `must be a duration of up to a year, such as "30m" or "48h"`)
		}
	}
	return a
}

// ask pauses with q, under the author's summary if there is one.
func (a asking) ask(step *Step, q Question, state any) error {
	summary, err := step.text(a.summary)
	if err != nil {
		return err
	}
	q.Summary, q.Expires = cmp.Or(summary, q.Summary), a.expires
	return step.ask(q, state)
}

// Outcome starts the output of a node that a person has decided on.
func Outcome(d *Decision) (*expr.Object, error) {
	out := expr.NewObject().Set("decision", d.Verdict).Set("requestId", d.ID).Set("decidedBy", d.By)
	if d.Verdict == Refused {
		return out.Set("refusalReason", d.Reason), ErrRefused
	}
	return out, nil
}

// compileApproval holds a text or a list, and passes on what was approved.
func compileApproval(s *Settings) *Node {
	a := compileAsking(s, "summary")
	key, source := "text", s.String("text", "")
	if items := s.String("items", ""); items != "" {
		if source != "" {
			s.fail("items", "give text or items, not both")
		}
		key, source = "items", items
	}
	mode := map[string]expr.Mode{"text": expr.ModePrompt, "items": expr.ModeExpression}[key]
	subject := s.field(key, cmp.Or(source, "$input"), mode)
	n := instant(func(step *Step) (expr.Value, error) {
		if step.Decision == nil {
			q, err := approvalQuestion(step, subject)
			if err != nil {
				return nil, err
			}
			return nil, a.ask(step, q, nil)
		}
		out, err := Outcome(step.Decision)
		if err != nil {
			return out, err
		}
		approved, err := expr.Decode(step.Decision.Action)
		return out.Set(key, approved), err
	})
	n.Gate = true
	return n
}

func approvalQuestion(step *Step, subject *Field) (Question, error) {
	if subject.Key == "items" {
		items, err := step.list(subject)
		return listQuestion(step, items), err
	}
	text, err := step.text(subject)
	return Question{Kind: approval.KindText, Summary: step.Label, Action: expr.Encode(text)}, err
}

func listQuestion(step *Step, items *expr.List) Question {
	return Question{Kind: approval.KindList, Summary: step.Label, Action: expr.Encode(items)}
}

// requireApproval gates a node that has no gate of its own. The person sees the
// value of each field, and the node then runs with those values and no others.
func requireApproval(n *Node, s *Settings) {
	fields := s.fields
	a := compileAsking(s, "approvalSummary")
	overList := len(fields) == 1 && fields[0].Key == "arrayExpression"
	n.Gate = true
	n.Review = func(step *Step) (expr.Value, error) {
		if d := step.Decision; d != nil {
			if out, err := Outcome(d); err != nil {
				return out, err
			}
			approved, err := expr.Decode(d.Action)
			if overList {
				return expr.NewObject().Set(fields[0].Key, approved), err
			}
			return approved, err
		}
		if overList {
			items, err := step.list(fields[0])
			if err != nil {
				return nil, err
			}
			return nil, a.ask(step, listQuestion(step, items), nil)
		}
		values := expr.NewObject()
		for _, f := range fields {
			v, err := step.eval(f)
			if err != nil {
				return nil, err
			}
			values.Set(f.Key, v)
		}
		bound := expr.NewObject().Set("settings", s.Data)
		q := Question{Kind: approval.KindStep, Summary: fmt.Sprintf("Run %s", step.Label), Action: expr.Encode(values), Bound: expr.Encode(bound)}
		return nil, a.ask(step, q, nil)
	}
}
