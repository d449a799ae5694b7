//go:build linux

package main

import (
	"strings"
	"testing"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/sandboxtest"
	"github.com/glovebox/glovebox/sandbox"
)

// TestPythonClientWaitsForAPerson runs those of the client's tests that need a reviewer, and a host to call.
func TestPythonClientWaitsForAPerson(t *testing.T) {
	t.Parallel()
	sandboxtest.Need(t, sandbox.Standard())
	shop := newShop(t)
	s := newSite(t, store.Options{Home: t.TempDir()}, shop.profile())
	srv := s.serve("--pool", "0")
	s.env = append(s.env, "GLOVEBOX_URL="+srv.URL, "GLOVEBOX_TOKEN="+srv.Token, "PYTHONPATH=../../clients/python/src",
		"API_HOST="+shop.host, "REVIEW_TOKEN="+s.run("token", "create", "reviewer", "--role", "review"))
	out := s.program(python, "-B", "-m", "unittest", "discover", "../../clients/python/tests", "test_requests.py")
	if strings.Contains(out, "Ran 0 ") || strings.Contains(out, "skipped") {
		t.Error(out)
	}
}
