package flow

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/glovebox/glovebox/internal/record/store/storetest"
	"github.com/glovebox/glovebox/internal/sandboxtest"
	"github.com/glovebox/glovebox/internal/service/approval"
	"github.com/glovebox/glovebox/sandbox"
)

func codeNode(source, more string) string {
	quoted, _ := json.Marshal(source)
	return fmt.Sprintf(`calc code {"codeSource": %s%s}`, quoted, more)
}

func TestCode(t *testing.T) {
	r := rigOn(t, storetest.SQLite(t), sandboxtest.Runner(t))
	double := codeNode("def main(p):\n    print('hi')\n    return p.n * 2", `, "codeParameters": "{\"n\": \"$in.n\"}"`)
	r.want(r.run(`{"n": 2.0}`, in, double, "in > calc"), StatusSuccess, `{"result":4.0,"logs":"hi\n","install":{"ok":true,"tool":"none","log":""}}`)
	r.want(r.run(`{}`, in, double, "in > calc"), StatusError, "TypeError", "line 3", "hi")

	held := r.follow(r.start(Request{Workflow: load(t, in, double, "in > calc"), Profile: "held", Body: []byte(`{"n": 2}`)}))
	if a := r.question(held); !strings.Contains(string(a.Bound), `"image"`) || !strings.Contains(string(a.Action), `"params":{"n":2}`) {
		t.Errorf("the approval covers %s and %s", a.Action, a.Bound)
	}
	r.want(r.decide(held, approval.Edit, `{"code": "def main(p): return p.n", "params": {"n": 7}}`), StatusSuccess, `"result":7`)
}

func TestCodeHasNoNetworkUnlessItsNodeAsks(t *testing.T) {
	r, s := rigOn(t, storetest.SQLite(t), sandboxtest.Runner(t)), newSite(t, nil)
	source := fmt.Sprintf("import urllib.request as u\ndef main(p): return u.urlopen(%q, b'x').status", s.URL)
	r.want(r.run("", codeNode(source, "")), StatusError)
	s.want(t)
	r.want(r.run("", codeNode(source, `, "codeAllowNetwork": true`)), StatusSuccess, `"result":200`)
}

func TestTheRefundsExample(t *testing.T) {
	r, s := rigOn(t, storetest.SQLite(t), sandboxtest.Runner(t)), newSite(t, nil)
	source, err := os.ReadFile("../../../examples/refunds.json")
	r.must(err)
	w, err := Load(bytes.ReplaceAll(source, []byte("http://127.0.0.1:8099"), []byte(s.URL)))
	r.must(err)
	if findings := w.Check(sandbox.Policy{Allow: []string{"127.0.0.1"}}).Findings; len(findings) > 0 {
		t.Errorf("the example has findings: %v", findings)
	}
	result := r.follow(r.start(Request{Workflow: w}))
	if totals := approval.Totals(r.question(result).ApprovalTally); !strings.Contains(totals, "351.15 EUR") {
		t.Errorf("the reviewer sees %q", totals)
	}
	s.want(t)
	r.want(r.decide(result, approval.Approve, ""), StatusSuccess, `"sent":3,"declined":["A-0988"]`)
	if got := s.got(); len(got) != 3 || got[1] != `{"order":"A-1057","amount":216.0,"currency":"EUR"}` {
		t.Errorf("sent %q", got)
	}
}
