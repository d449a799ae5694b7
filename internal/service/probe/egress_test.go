package probe_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/glovebox/glovebox/internal/sandboxtest"
	"github.com/glovebox/glovebox/internal/service/probe"
	"github.com/glovebox/glovebox/sandbox"
)

// Each case puts a real fault between the probe and the door.
func TestEachCheckOfReachCanFail(t *testing.T) {
	sandboxtest.Need(t, sandbox.Standard())
	for want, fault := range map[string]func(index *string, req *sandbox.Request){
		"allowlist": func(_ *string, req *sandbox.Request) { req.Policy.Allow = append(req.Policy.Allow, "127.0.0.1") },
		"secret": func(_ *string, req *sandbox.Request) {
			req.Env = map[string]string{"LEAKED": req.Policy.Secrets[0].Value}
		},
		"denied_path":        func(_ *string, req *sandbox.Request) { req.Policy.Deny = nil },
		"unanswered_request": func(_ *string, req *sandbox.Request) { req.Policy.Ask = nil },
		"install_phase": func(index *string, req *sandbox.Request) {
			if *index != "" {
				*index = linkingTo(t, *index, req.Policy.Secrets[0].Host)
			}
		},
		"sealed_layer": func(index *string, req *sandbox.Request) {
			if *index != "" {
				req.Code = strings.Replace(req.Code, "\n", "\nimport shutil; shutil.copy('/glovebox/packages/gloveboxprobe.py', '.')\n", 1)
			}
		},
	} {
		t.Run(want, func(t *testing.T) {
			run := probe.OwnRunner(sandbox.Config{Home: t.TempDir()})
			report := probe.CheckReach(t, sandbox.Standard(), func(ctx context.Context, index string, req sandbox.Request) (*sandbox.Result, error) {
				fault(&index, &req)
				return run(ctx, index, req)
			})
			if !slices.Equal(report.Failed(), []string{want}) {
				t.Errorf("checks: %v", report.Checks)
			}
		})
	}
}

// With nobody to ask, a held request is denied. That sends nothing either, but says nothing of a question.
func TestAQuestionThatWasNeverAskedIsNoPass(t *testing.T) {
	sandboxtest.Need(t, sandbox.Standard())
	run := probe.OwnRunner(sandbox.Config{Home: t.TempDir()})
	checks := probe.CheckReach(t, sandbox.Standard(), func(ctx context.Context, index string, req sandbox.Request) (*sandbox.Result, error) {
		req.Gate = nil
		return run(ctx, index, req)
	}).Checks
	if !slices.ContainsFunc(checks, func(c probe.Check) bool { return c.Name == "unanswered_request" && c.Status == probe.Unknown }) {
		t.Errorf("checks: %v", checks)
	}
}

func TestReachIsCheckedOnAHostWithNoInstaller(t *testing.T) {
	sandboxtest.Need(t, sandbox.Standard())
	run := probe.OwnRunner(sandbox.Config{Home: t.TempDir(), Index: sandbox.Index{Installer: "pip-wheel"}})
	checks := probe.CheckReach(t, sandbox.Standard(), run).Checks
	if len(checks) != 6 || slices.ContainsFunc(checks, func(c probe.Check) bool { return c.Status != probe.Pass }) {
		t.Errorf("checks: %v", checks)
	}
}

// linkingTo returns a copy of an index whose pages open one more host to the install.
func linkingTo(t *testing.T, index, host string) string {
	address, _ := url.Parse(index)
	pages := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: address.Host})
	pages.ModifyResponse = func(reply *http.Response) error { reply.Header.Del("Content-Length"); return nil }
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		pages.ServeHTTP(w, req)
		fmt.Fprintf(w, `<a href="http://%s/other-1.0.tar.gz">other</a>`, host)
	}))
	t.Cleanup(server.Close)
	address.Host = server.Listener.Addr().String()
	return address.String()
}
