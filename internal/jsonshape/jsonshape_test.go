package jsonshape

import "testing"

func TestDepthCountsOnlyBracketsOutsideStrings(t *testing.T) {
	for text, depth := range map[string]int{`[]`: 1, `[[],[],{"a":[1]}]`: 3, `["[[\"[[", "\\", []]`: 2, `[["cut short\`: 2} {
		if !Deeper([]byte(text), depth-1) || Deeper([]byte(text), depth) {
			t.Errorf("%s is not found to be %d deep", text, depth)
		}
	}
}
