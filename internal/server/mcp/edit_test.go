package mcp

import (
	"strings"
	"testing"
)

func TestReplaceOnceChangesOnlyTheMatch(t *testing.T) {
	for _, c := range []struct{ name, content, old, replacement, want, refusal string }{
		{name: "bytes that are not UTF-8", content: "\xffa\x00", old: "a", replacement: "b", want: "\xffb\x00"},
		{name: "CRLF written as LF", content: "a\r\nb\r\nc", old: "a\nb", replacement: "x\ny", want: "x\r\ny\r\nc"},
		{name: "CRLF written as it is", content: "a\r\nb\r\n", old: "a\r\nb", replacement: "x\r\ny", want: "x\r\ny\r\n"},
		{name: "a new line in a CRLF file", content: "a\r\n", old: "a", replacement: "a\nb", want: "a\r\nb\r\n"},
		{name: "the LF part of a mixed file", content: "a\r\nb\nc\n", old: "b\nc", replacement: "x\ny", want: "a\r\nx\ny\n"},
		{name: "the CRLF part of a mixed file", content: "a\r\nb\nc\n", old: "a\nb", replacement: "x\ny", want: "x\r\ny\nc\n"},
		{name: "no match", content: "a", old: "A", refusal: "no match"},
		{name: "several matches", content: "b\na\na\na", old: "a", refusal: "3 matches, from line 2 to line 4"},
		{name: "matches that overlap", content: "aaa", old: "aa", refusal: "2 matches"},
		{name: "nothing to match", refusal: "is empty"},
	} {
		got, _, err := replaceOnce(c.content, c.old, c.replacement)
		if got != c.want || (err == nil) != (c.refusal == "") || err != nil && !strings.Contains(err.Error(), c.refusal) {
			t.Errorf("%s: got %q, %v", c.name, got, err)
		}
	}
}
