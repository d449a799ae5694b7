package cli

import (
	"fmt"
	"strings"
	"testing"
)

func TestADeepDocumentIsPrintedAsItIs(t *testing.T) {
	deep := strings.Repeat("[", 5000) + strings.Repeat("]", 5000) + "\n"
	for document, want := range map[string]string{"[1]\n": "[\n  1\n]\n", deep: deep} {
		var got strings.Builder
		if fmt.Fprint(indenter{&got}, document); got.String() != want {
			t.Errorf("%.20q became %d bytes: %.20q", document, got.Len(), got.String())
		}
	}
}
