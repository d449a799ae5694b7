package e2b

import (
	"testing"
	"time"

	"github.com/glovebox/glovebox/internal/network/ingress"
)

func TestAnIdleConnectionOutlastsThePythonSDKsPool(t *testing.T) {
	if idle := New(nil, ingress.Wildcard{}).IdleTimeout; idle <= 300*time.Second {
		t.Errorf("it is closed after %s", idle)
	}
}

func TestAWorkingFolderStartsAtTheHome(t *testing.T) {
	for cwd, want := range map[string]string{"": home, "~": home, "~/a": home + "/a", "a": home + "/a", "/tmp/": "/tmp"} {
		if got := workingFolder(cwd); got != want {
			t.Errorf("%q is %q, want %q", cwd, got, want)
		}
	}
}
