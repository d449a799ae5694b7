package expr

import (
	"strings"
	"testing"
)

func TestJSONKeepsOrderAndNumbers(t *testing.T) {
	const document = `{"z":[2,2.0,1e+16,123456789012345678901234567890],"a":"<é\n>","m":{},"n":null}`
	v, err := Decode([]byte("\ufeff" + document + "\r\n"))
	if err != nil || string(Encode(v)) != document {
		t.Fatalf("got %s, %v", Encode(v), err)
	}
}

func TestBadJSONIsPlaced(t *testing.T) {
	for document, want := range map[string]string{
		"{\n \"é\": 1,}": "line 2, column 9",
		"[1,":            "line 1, column 4",
		"[1e999]":        "within range",
		strings.Repeat("[", 201) + strings.Repeat("]", 201): "deep",
	} {
		if _, err := Decode([]byte(document)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.20q: got %v, want %q", document, err, want)
		}
	}
}

func TestAppendingLeavesOtherListsAlone(t *testing.T) {
	base := NewList("a").Append("b").Append("c")
	left, right := base.Append("left"), base.Append("right")
	if got := Render(NewList(base, left, right)); got != `[["a", "b", "c"], ["a", "b", "c", "left"], ["a", "b", "c", "right"]]` {
		t.Error(got)
	}
	if added, ok := left.Extends(base); !ok || len(added) != 1 {
		t.Errorf("left adds %v, %v", added, ok)
	}
	if _, ok := right.Extends(left); ok {
		t.Error("right is taken for an extension of left")
	}
}
