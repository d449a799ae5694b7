package expr

import (
	"bytes"
	"fmt"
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

func FuzzCompactGivesWhatDecodeWould(f *testing.F) {
	for _, text := range []string{"\ufeff {\"a\": [1e2, -0.50, \"\\u003c\\n\", null, true], \"a\": {}} ", "[1e999]", "[", "12", strings.Repeat("[", 201) + strings.Repeat("]", 201)} {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		want, wantErr := Decode(text)
		compact, err := Compact(text, 0)
		if got, _ := Decode(compact); fmt.Sprint(err) != fmt.Sprint(wantErr) || err == nil && !bytes.Equal(Encode(got), Encode(want)) {
			t.Errorf("got %s (%v), want %v", compact, err, wantErr)
		}
	})
}
