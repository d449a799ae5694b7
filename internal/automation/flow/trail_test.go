package flow

import (
	"fmt"
	"strings"
	"testing"
)

func TestStepsNameTheirRoundsAndEdges(t *testing.T) {
	result := newRig(t).run(`{"rows": [[1], [0, 1]]}`, in, loopOver("outer", "$in.rows"), loopOver("inner", "$outer.item"), `if condition {"condition": "$inner.item"}`, "yes merge", "no merge",
		"in > outer:loop > inner:loop > if:true > yes > ^inner", "if:false > no > ^inner", "inner:done > ^outer")
	var got []string
	for _, step := range result.Nodes {
		if step.Status != "skipped" && step.Label != "if" {
			got = append(got, fmt.Sprint(step.Label, step.Round, step.Edges))
		}
	}
	const want = "in[] [], outer[] [0], inner[1] [1 7], inner[2] [1 7], yes[1 1] [3 4], yes[2 2] [3 4], no[2 1] [5 6]"
	if strings.Join(got, ", ") != want {
		t.Errorf("got  %s\nwant %s", strings.Join(got, ", "), want)
	}
}

func TestAnEdgeOfAnOmittedRoundIsStillListed(t *testing.T) {
	result := newRig(t).run(`{"rows": [`+strings.Repeat("0,", 199)+`0]}`, in, loopOver("l", "$in.rows"), `if condition {"condition": "$l.index == 100"}`, "rare merge", "in > l:loop > if:true > rare > ^l")
	if strings.Contains(statuses(result, "rare"), StatusSuccess) || fmt.Sprint(result.Edges) != "[0 1 2 3]" {
		t.Errorf("the edges are %v, and the steps %s", result.Edges, statuses(result, "rare"))
	}
}

func TestInputsThatAreOnlyReadAreListed(t *testing.T) {
	w := load(t, `in textInput {"inputFields": [{"key": "declared"}]}`, say("first", "$bare $input.field $in.headers.host $now"), "m merge", say("later", "$in.body.deep.x $in.own $m.merged $other"),
		"in > first", "in > m > later")
	var keys []string
	for _, input := range w.Describe().Inputs {
		keys = append(keys, input.Key)
	}
	if got := strings.Join(keys, " "); got != "declared bare field deep own" {
		t.Errorf("the inputs are %s", got)
	}
}
