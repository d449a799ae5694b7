package node

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/glovebox/glovebox/internal/automation/agent"
	"github.com/glovebox/glovebox/internal/automation/expr"
	"github.com/glovebox/glovebox/internal/service/approval"
)

// conversation is one call of a model node's Run. Its exported fields are what
// the step saves. A decision always answers the first pending tool call or, if
// there is none, the final text.
type conversation struct {
	// State is saved without what earlier checkpoints hold, and After counts those.
	State *agent.State `json:"state"`
	After int          `json:"after"`
	// Draft is the text that is with a reviewer, and Reviews those that were.
	Draft   *agent.Draft `json:"draft,omitempty"`
	Reviews []review     `json:"reviews,omitempty"`
	// Bound is what the approval of a tool call covers.
	Bound json.RawMessage `json:"bound,omitempty"`
	// SkillResult is the result of a skill that has asked for a review.
	SkillResult json.RawMessage `json:"held,omitempty"`

	node  *modelNode
	step  *Step
	saved agent.Mark
}

type review struct {
	agent.Draft
	Decision Decision `json:"decision"`
	// Approved is the text that the person let through.
	Approved string `json:"approved"`
}

// errSettled ends the loop once a text is approved and nothing is left to do.
var errSettled = errors.New("settled")

func (m *modelNode) run(ctx context.Context, step *Step) (expr.Value, error) {
	c, a := &conversation{node: m, step: step}, m.agent
	a.Endpoint, a.Use = step.Model, c.use
	a.OnTurn = func(turn agent.Turn) { noteTurn(step, turn) }
	a.Save, a.Tools = c.save, nil
	for _, tool := range m.agent.Tools {
		a.Tools = append(a.Tools, tool.Under(step.Policy))
	}
	if err := c.restore(); err != nil {
		return nil, err
	}
	if c.State == nil {
		system, user, err := m.prompts(step)
		if err != nil {
			return nil, err
		}
		c.State = a.Start(system, user)
	}
	if c.Draft != nil && len(c.State.Pending) == 0 {
		return c.finish("", c.settle())
	}
	text, err := a.Run(ctx, c.State)
	if err == nil && m.review && !c.State.Answered {
		return nil, c.hold(agent.Draft{Text: text})
	}
	return c.finish(text, err)
}

// news is what a checkpoint stores, so that all of them together grow only as the conversation does.
func (c *conversation) news() conversation {
	news := *c
	news.State, news.After = c.State.Since(c.saved), len(c.step.Done)
	return news
}

func (c *conversation) save() error {
	part, err := json.Marshal(c.news())
	if err != nil {
		return err
	}
	c.saved, c.step.Decision = c.State.Mark(), nil
	return c.step.Append(part)
}

// restore reads the checkpoints, and then the last pause unless one came after it.
func (c *conversation) restore() error {
	parts := c.step.Done
	for i, part := range append(slices.Clip(parts), c.step.State) {
		next := conversation{After: -1, node: c.node, step: c.step, saved: c.saved}
		if len(part) > 0 {
			if err := json.Unmarshal(part, &next); err != nil {
				return err
			}
		}
		if next.After != i || next.State == nil {
			c.step.Decision = nil // it has been acted on
			break
		}
		if next.State.Follow(c.State); i < len(parts) {
			next.saved = next.State.Mark()
		}
		*c = next
	}
	return nil
}

// hold pauses the step until a person has decided on a text.
func (c *conversation) hold(draft agent.Draft) error {
	summary, err := c.step.text(c.node.summary)
	if err != nil {
		return Final(err)
	}
	draft.Summary = fmt.Sprintf("%.300s", cmp.Or(summary, draft.Summary, "The text of "+c.step.Label))
	c.Draft = &draft
	return c.step.ask(Question{Kind: approval.KindText, Summary: draft.Summary, Action: expr.Encode(draft.Text), Expires: c.node.expires}, c.news())
}

// settle takes the decision on the draft.
func (c *conversation) settle() error {
	if c.step.Decision == nil {
		return c.hold(*c.Draft)
	}
	r := review{Draft: *c.Draft, Decision: *c.step.Decision}
	err := ErrRefused
	if r.Decision.Verdict != Refused {
		err = json.Unmarshal(r.Decision.Action, &r.Approved)
	}
	r.Decision.Action = nil
	c.Draft, c.Reviews = nil, append(c.Reviews, r)
	return err
}

// use answers a tool call, or pauses for the person who must see it first.
func (c *conversation) use(ctx context.Context, tool *agent.Tool, call *agent.Call) (expr.Value, error) {
	if c.Draft != nil {
		return c.reviewed()
	}
	if tool.Name != agent.ReviewName {
		return c.runTool(ctx, tool, call)
	}
	argument := func(name string) string {
		v, _ := call.Arguments.Get(name)
		text, _ := v.(string)
		return text
	}
	if argument("review_markdown") == "" {
		return agent.Failure(errors.New(`give the text as the string "review_markdown"`)), nil
	}
	return nil, c.hold(agent.Draft{Summary: argument("summary"), Text: argument("review_markdown")})
}

// reviewed tells the model of a decision.
func (c *conversation) reviewed() (expr.Value, error) {
	if err := c.settle(); err != nil {
		return nil, err
	}
	r := c.Reviews[len(c.Reviews)-1]
	result := expr.NewObject().Set("decision", r.Decision.Verdict).Set("approved_text", r.Approved)
	if c.SkillResult != nil {
		// A skill's review lets its result through. It says nothing of the agent's own text.
		saved, err := expr.Decode(c.SkillResult)
		if c.SkillResult = nil; c.node.review {
			c.Reviews = c.Reviews[:len(c.Reviews)-1]
		}
		return result.Set("result", saved), err
	}
	if c.State.Answered = true; !c.node.acts {
		return nil, errSettled
	}
	return result, nil
}

// finish builds the output. Under review, what the model said last has no part in it.
func (c *conversation) finish(text string, cause error) (expr.Value, error) {
	refused := errors.Is(cause, ErrRefused)
	if cause != nil && !refused && !errors.Is(cause, errSettled) {
		return nil, cause
	}
	if refused {
		out, err := Outcome(c.step.Decision)
		c.describeReviews(out.Set("text", "").Set("model", c.State.Model))
		return out.Set("decision", Refused).Set("requestId", c.step.Decision.ID).Set("decidedBy", c.step.Decision.By), err
	}
	if c.node.review {
		text = c.Reviews[len(c.Reviews)-1].Approved
	}
	out, err := c.node.output(text, c.State)
	if err != nil {
		return nil, err
	}
	c.describeReviews(out)
	return out, nil
}

func (c *conversation) describeReviews(out *expr.Object) {
	var history []expr.Value
	for i, r := range c.Reviews {
		entry, refusal := Outcome(&r.Decision)
		entry.Set("summary", r.Summary).Set("originalDraft", r.Text)
		if refusal != nil {
			entry.Set("reviewText", cmp.Or(r.Decision.Reason, r.Text))
		} else {
			entry.Set("reviewText", r.Approved).Set("approvedMarkdown", r.Approved)
		}
		if r.Decision.Verdict == Edited {
			entry.Set("editedText", r.Approved)
		}
		if history = append(history, entry); i == len(c.Reviews)-1 {
			for key, v := range entry.All() {
				out.Set(key, v)
			}
			out.Set("hitlHistory", expr.NewList(history...))
		}
	}
}
