package sandbox

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func TestACutKeepsHeadAndTailAndCountsTheRest(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		var built strings.Builder
		for range random.IntN(400) {
			built.WriteRune([]rune("aé€😀")[random.IntN(4)])
		}
		text, limit := built.String(), 40+random.IntN(400)
		kept, cut := Cut(text, limit)

		stream := newCapture(limit, nil)
		for piece := range slices.Chunk([]byte(text), 1+random.IntN(300)) {
			_, _ = stream.Write(piece)
		}
		if stream.String() != kept || stream.cut() != cut {
			t.Fatalf("a stream kept %q, and Cut %q", stream.String(), kept)
		}
		if !cut {
			if kept != text {
				t.Fatalf("changed %q to %q", text, kept)
			}
			continue
		}
		parts := strings.Split(kept, "\n")
		note := fmt.Sprintf("[... %d bytes cut ...]", len(text)-len(parts[0])-len(parts[2]))
		if len(kept) > limit || len(kept) < limit-10 || !strings.HasPrefix(text, parts[0]) || parts[1] != note || !strings.HasSuffix(text, parts[2]) {
			t.Fatalf("cut %q to %d bytes as %q", text, limit, kept)
		}
	}
}
