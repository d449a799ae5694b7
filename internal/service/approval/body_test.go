package approval

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/glovebox/glovebox/internal/spec"
)

const (
	formType  = "application/x-www-form-urlencoded"
	partsType = "multipart/form-data; boundary=B"
	pushType  = "application/x-git-receive-pack-request"
	cutShort  = "(the rest is malformed, or too long to show)"
)

// describeHeld returns the sections of a held request with this body.
func describeHeld(t *testing.T, kind, body string, more ...spec.Header) []Section {
	r := spec.HeldRequest{Method: "POST", URL: "https://pay.test/", Headers: append(more, spec.Header{Name: "Content-Type", Value: kind}), Body: body}
	if !utf8.ValidString(body) || strings.Contains(body, "\x00") {
		r.Body, r.Binary = "", []byte(body)
	}
	action, err := json.Marshal(r)
	if err != nil {
		t.Fatal(err)
	}
	return Describe(KindRequest, action)
}

func TestABodyIsLaidOutByItsType(t *testing.T) {
	part := func(disposition, content string) string {
		return "--B\r\nContent-Disposition: form-data; " + disposition + "\r\n\r\n" + content + "\r\n"
	}
	packet := func(words ...string) string {
		line := strings.Join(words, " ")
		return fmt.Sprintf("%04x%s", len(line)+4, line)
	}
	const asJSON, asForm = "Its body, as JSON", "Its body, as a form"
	none, a, b := strings.Repeat("0", 40), strings.Repeat("a", 40), strings.Repeat("b", 40)
	for _, c := range []struct{ name, kind, body, title, want string }{
		{"JSON", "application/json", `{"to":"<a>","to":9007199254740993}`, asJSON, "{\n  \"to\": \"<a>\",\n  \"to\": 9007199254740993\n}"},
		{"JSON from curl -d", formType, `{"a":1}`, asJSON, "{\n  \"a\": 1\n}"},
		{"a form", formType + "; charset=utf-8", "to=Zo%C3%AB+B&to=2&rate=5%", asForm, "to = Zoë B\nto = 2\nrate = 5%"},
		{"a form that is JSON too", formType, `["&amount=900&"]`, asForm, `"[\"" = ` + "\namount = 900\n" + `"\"]" = `},
		{"a field that imitates another", formType, "note=a%0Aamount+%3D+1&b+%3D+c=d", asForm, `note = "a\namount = 1"` + "\n" + `"b = c" = d`},
		{"escapes in a form", formType, "note=%1B%5B2J%E2%80%AE", asForm, `note = "\x1b[2J\u202e"`},
		{"parts", partsType, part(`name="note"`, "a\n\x1b[2J") + part(`name="scan"; filename="a.png"`, "\x89PNG\x00") + "--B--\r\n", asForm,
			`"note" = "a\n\x1b[2J"` + "\n" + `"scan" = the file "a.png", of 5 bytes`},
		{"parts with no end", partsType, part(`name="a"`, "1") + "--B\r\nbroken", asForm, `"a" = "1"` + "\n" + cutShort},
		{"parts with no boundary", "multipart/form-data", part(`name="a"`, "1"), asForm, cutShort},
		{"a push", pushType, packet(a, b, "refs/heads/main\x00 report-status") + packet(none, b, "refs/tags/v1\n") + packet(a, none, "refs/heads/old") + "0000PACK", "The push",
			"move refs/heads/main from aaaaaaaaaaaa to bbbbbbbbbbbb\ncreate refs/tags/v1 at bbbbbbbbbbbb\n" +
				"delete refs/heads/old, which is at aaaaaaaaaaaa\nwith 4 bytes of objects and options, which are not shown"},
		{"escapes in a push that is cut short", pushType, packet(a, b, "refs/x\n\x1b[2J") + "ffff", "The push", `"` + a + " " + b + ` refs/x\n\x1b[2J"` + "\n" + cutShort},
		{"a push with an impossible length", pushType, "0002", "The push", cutShort},
	} {
		if got, want := describeHeld(t, c.kind, c.body)[1:], []Section{{c.title, c.want}}; !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", c.name, got, want)
		}
	}
}

func TestOtherBodiesAreShownOnce(t *testing.T) {
	const binary = "\x89PNG\x00"
	large := "[" + strings.Repeat("1,", maxReadable/2) + "1]"
	for body, want := range map[string]string{
		"Dear all,\nhello": "Dear all,\nhello",
		`{"cut": `:         `{"cut": `,
		large:              large,
		binary:             fmt.Sprintf("(5 bytes that are not text, with the SHA-256 %x)", sha256.Sum256([]byte(binary))),
	} {
		want = "POST https://pay.test/\nContent-Type: application/json\n\n" + want
		if got := describeHeld(t, "application/json", body); len(got) != 1 || got[0].Text != want {
			t.Errorf("got %.200q, want %.200q", got, want)
		}
	}
}

func TestAZippedBodyIsUnzippedWithinBounds(t *testing.T) {
	zip := func(text string) string {
		var out bytes.Buffer
		w := gzip.NewWriter(&out)
		_, _ = w.Write([]byte(text))
		w.Close()
		return out.String()
	}
	const start = "Only the start of its body, unzipped"
	for body, want := range map[string]Section{
		zip(`[1]`):                              {"Its body, unzipped, as JSON", "[\n  1\n]"},
		zip("one") + zip(" and two"):            {"Its body, unzipped", "one and two"},
		zip("one") + "broken":                   {start, "one"},
		zip(strings.Repeat("a", 2*maxReadable)): {start, strings.Repeat("a", maxReadable)},
	} {
		if got := describeHeld(t, "text/plain", body, spec.Header{Name: "Content-Encoding", Value: "gzip"})[1:]; !slices.Equal(got, []Section{want}) {
			t.Errorf("got %.60q, want %.60q", got, want)
		}
	}
}
