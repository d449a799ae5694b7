package runs

import (
	"slices"
	"testing"

	"github.com/glovebox/glovebox/sandbox"
)

func TestARestartedSandboxGainsNoMount(t *testing.T) {
	kept, gone, added := sandbox.Mount{Source: "/a", Path: "/a"}, sandbox.Mount{Source: "/b", Path: "/b"}, sandbox.Mount{Source: "/c", Path: "/b"}
	both := intersect(sandbox.Policy{Mounts: []sandbox.Mount{kept, gone}}, sandbox.Policy{Mounts: []sandbox.Mount{added, kept}})
	if !slices.Equal(both.Mounts, []sandbox.Mount{kept}) {
		t.Errorf("got %v", both.Mounts)
	}
}
