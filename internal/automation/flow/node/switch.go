package node

import (
	"slices"
	"strconv"
	"strings"

	"github.com/glovebox/glovebox/internal/automation/expr"
)

const maxCases = 200

func compileSwitch(s *Settings) *Node {
	subject := s.Field("expression", "$input.text", expr.ModeExpression)
	cases := switchCases(s)
	if len(cases) > maxCases {
		s.fail("cases", "there are more than %d", maxCases)
		return nil
	}
	var branches []string
	for i := range cases {
		branches = append(branches, "case-"+strconv.Itoa(i))
	}
	n := instant(func(step *Step) (expr.Value, error) {
		v, err := step.eval(subject)
		spellings := []string{expr.Render(v)}
		if _, ok := v.(bool); ok || v == nil {
			spellings = append(spellings, string(expr.Encode(v)))
		}
		branch := "default"
		if i := slices.IndexFunc(cases, func(c string) bool { return slices.Contains(spellings, c) }); i >= 0 {
			branch = branches[i]
		}
		return expr.NewObject().Set("branch", branch).Set("value", v), err
	})
	n.Branches = append(branches, "default")
	return n
}

func switchCases(s *Settings) (cases []string) {
	if list, ok := s.Value("cases").(*expr.List); ok {
		for _, item := range list.Items() {
			cases = append(cases, expr.Render(item))
		}
		return cases
	}
	for text := range strings.SplitSeq(s.String("cases", ""), ",") {
		if text = strings.TrimSpace(text); text != "" {
			cases = append(cases, text)
		}
	}
	return cases
}
