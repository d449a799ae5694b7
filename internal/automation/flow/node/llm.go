package node

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/glovebox/glovebox/internal/automation/agent"
	"github.com/glovebox/glovebox/internal/automation/expr"
)

const reviewPrompt = "A person must approve your text before it is passed on. Write it in full, as it should be sent."

// modelNode is an llm node, or with tools an agent node.
type modelNode struct {
	agent        agent.Agent
	system, user *Field
	// review holds the text for a person, whether or not the model asks.
	review bool
	asking

	isAgent bool
	// acts says that the file gives the agent tools of its own.
	acts       bool
	skills     []expr.Value
	skillsText string
}

func compileLLM(s *Settings) *Node { return readModelNode(s).compile(s) }

func readModelNode(s *Settings) *modelNode {
	for _, key := range []string{"guardrailsEnabled", "imageInputEnabled", "batchModeEnabled"} {
		if s.Bool(key, false) {
			s.fail(key, "is not supported")
		}
	}
	if kind := s.String("outputType", ""); kind != "" && kind != "text" {
		s.fail("outputType", `only "text" is supported`)
	}
	m := &modelNode{
		system: s.Field("systemInstruction", "", expr.ModePrompt), user: s.Field("userMessage", "$input.text", expr.ModePrompt),
		review: s.Bool("hitlEnabled", false),
		agent: agent.Agent{
			Model: s.String("model", ""), Fallback: s.String("fallbackModel", ""), Effort: s.String("reasoningEffort", ""),
			Temperature: new(s.Number("temperature", 0.7, 0, 2)), MaxTokens: int(s.Number("maxTokens", 0, 0, 1e9)),
			JSON: s.Bool("jsonOutputEnabled", false),
		},
	}
	if m.agent.JSON {
		m.agent.Schema = schema(s, "jsonOutputSchema")
	}
	if m.agent.JSON && m.review {
		s.fail("hitlEnabled", "cannot be combined with jsonOutputEnabled; put an approval node after this one")
	}
	return m
}

// schema reads a JSON Schema that is an object or the text of one. Blank gives nil.
func schema(s *Settings, key string) json.RawMessage {
	v := s.Value(key)
	if text, ok := v.(string); ok && strings.TrimSpace(text) == "" || v == nil {
		return nil
	} else if ok {
		var err error
		if v, err = expr.Decode([]byte(text)); err != nil {
			s.fail(key, "%w", err)
		}
	}
	if _, ok := v.(*expr.Object); !ok {
		s.fail(key, "must be a JSON Schema object")
	}
	return expr.Encode(v)
}

func (m *modelNode) compile(s *Settings) *Node {
	n := &Node{Run: m.run, Gate: m.review, Wants: Wants{Source: "a model"}}
	n.Wants.Models = slices.DeleteFunc([]string{m.agent.Model, m.agent.Fallback}, func(name string) bool { return name == "" })
	for _, tool := range m.agent.Tools {
		n.Wants.Packages = append(n.Wants.Packages, tool.Requirements...)
		n.Wants.Writes = n.Wants.Writes || tool.Network && !tool.Gated
	}
	if m.review && s.Bool("requireApproval", false) {
		requireApproval(n, s) // one gate for the prompt, and one for the text
	}
	m.asking = compileAsking(s, "hitlSummary")
	return n
}

// prompts returns the system and the user message.
func (m *modelNode) prompts(step *Step) (system, user string, err error) {
	if system, err = step.text(m.system); err != nil {
		return "", "", err
	}
	if m.review {
		summary, err := step.text(m.summary)
		if err != nil {
			return "", "", err
		}
		system += "\n\n" + reviewPrompt + "\n" + summary
	}
	// An approved prompt is sent as it was shown, even if that was blank.
	if user, err = step.text(m.user); err == nil && user == "" && step.Approved == nil {
		user = parentsText(step.Inputs)
	}
	if err == nil && strings.TrimSpace(user) == "" {
		err = &settingError{"userMessage", errors.New("is empty, so there is nothing to ask the model")}
	}
	return m.skillsText + system, user, err
}

func parentsText(inputs *expr.Object) string {
	var texts []string
	for _, output := range inputs.All() {
		o, _ := output.(*expr.Object)
		if text, ok := o.Get("text"); ok {
			output = text
		}
		texts = append(texts, expr.Render(output))
	}
	return strings.Join(texts, " ")
}

func (m *modelNode) output(text string, s *agent.State) (*expr.Object, error) {
	if m.agent.JSON {
		return jsonOutput(text, s)
	}
	var toolsMS int64
	for _, used := range s.Used {
		toolsMS += used.MS
	}
	usage, err := expr.FromGo(s.Usage)
	out := expr.NewObject().Set("text", text).Set("model", s.Model).Set("usage", usage).Set("elapsed_ms", s.ModelMS+toolsMS)
	if s.FallbackUsed {
		out.Set("fallbackUsed", true)
	}
	if m.isAgent {
		out.Set("timing_breakdown", expr.NewObject().Set("llm_ms", s.ModelMS).Set("tools_ms", toolsMS))
	}
	if len(m.skills) > 0 {
		out.Set("skills_used", expr.NewList(m.skills...))
	}
	if len(s.Used) > 0 && err == nil {
		var calls expr.Value
		calls, err = expr.FromGo(s.Used)
		out.Set("tool_calls", calls)
	}
	return out, err
}

// jsonOutput allows for the code fence that models put around JSON.
func jsonOutput(text string, s *agent.State) (*expr.Object, error) {
	bare := strings.TrimPrefix(strings.Trim(strings.TrimSpace(text), "`"), "json")
	v, err := expr.Decode([]byte(bare))
	if err != nil {
		return nil, fmt.Errorf("the model's answer is not JSON (%w): %.200q", err, text)
	}
	out, ok := v.(*expr.Object)
	if !ok {
		out = expr.NewObject().Set("value", v)
	}
	if s.FallbackUsed {
		out.Set("fallbackUsed", true)
	}
	return out.Set("model", s.Model), nil
}

func noteTurn(step *Step, turn agent.Turn) {
	summary := fmt.Sprintf("%s: %s", turn.Model, cmp.Or(turn.Error, fmt.Sprintf("%d tokens", turn.Usage.Total)))
	if turn.Override != "" {
		summary += " (" + turn.Override + ")"
	}
	detail, _ := json.Marshal(turn) // plain strings and numbers
	step.Notes = append(step.Notes, Note{Kind: "model", Summary: summary, MS: float64(turn.MS), Detail: detail})
	step.Warnings = append(step.Warnings, turn.Warnings...)
}
