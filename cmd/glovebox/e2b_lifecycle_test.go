//go:build linux

package main

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/record/store/storetest"
	"github.com/glovebox/glovebox/internal/sandboxtest"
	"github.com/glovebox/glovebox/internal/server/api/apitest"
	"github.com/glovebox/glovebox/internal/server/e2b"
	"github.com/glovebox/glovebox/sandbox"
)

const gatedProfile = "[profiles.gated]\nextends = \"standard\"\nrequire_approval = true\n"

func TestE2BLifecycle(t *testing.T) {
	forEachSDK(t, func(t *testing.T, sdk []string) {
		s := newE2BSite(t, "[kept]\nper_token = 4\n"+quickProbe+tightProfile+gatedProfile)
		s.node(t, "lifecycle.cjs", append(sdk, "OTHER_KEY="+s.run("token", "create", "other", "--role", "run", "--profile", "tight", "--e2b"),
			"REVIEW_KEY="+s.run("token", "create", "reviewer", "--role", "review", "--e2b"), "ADMIN_KEY="+e2b.Key(s.Token))...)
	})
}

func TestE2BSnapshots(t *testing.T) { withEachSDK(t, "snapshots.cjs", quickProbe+tightProfile) }

func TestE2BPorts(t *testing.T) { withEachSDK(t, "ports.cjs", quickProbe) }

func TestE2BNetworkOnlyTightens(t *testing.T) {
	forEachSDK(t, func(t *testing.T, sdk []string) {
		var hosts [3]string
		var servers [3]*outside
		for i := range servers {
			servers[i] = newOutside(t)
			servers[i].open()
			hosts[i] = strings.TrimPrefix(servers[i].URL, "http://")
		}
		rules := fmt.Sprintf("allow = [%q, %q]\nask = [\"POST %[1]s\"]\n", hosts[0], hosts[1])
		newE2BSite(t, quickProbe+rules).node(t, "network.cjs", append(sdk, "HOSTS="+strings.Join(hosts[:], " "))...)
		if paid, refused, stray := servers[0].count("/pay"), servers[0].count("/refused"), servers[2].count("/"); paid != 1 || refused+stray != 0 {
			t.Errorf("the approved request arrived %d times, the refused one %d, and the host outside the profile got %d", paid, refused, stray)
		}
	})
}

func TestE2BOnEachEngineUnderADomain(t *testing.T) {
	t.Parallel()
	sandboxtest.Each(t, func(t *testing.T, _ *sandbox.Runner, policy sandbox.Policy) {
		at := newSite(t, store.Options{Home: t.TempDir()}, fmt.Sprintf("[server]\nmemory_budget = \"2g\"\ne2b_ports_url = \"https://*.ports.example\"\n%s"+
			"[profiles.base]\nengine = %q\nimage = %q\n", quickProbe, policy.Engine, policy.Image))
		at.env = append(at.env, "DOCKER_HOST="+os.Getenv("DOCKER_HOST"))
		serveE2B(at).node(t, "engines.cjs", append([]string{"ENGINE=" + policy.Engine}, e2bSDKs["current"]...)...)
	})
}

func TestE2BBadFrames(t *testing.T) {
	t.Parallel()
	newE2BSite(t, quickProbe).node(t, "frames.cjs", e2bSDKs["current"]...)
}

type e2bAccess struct{ SandboxID, EnvdAccessToken string }

// client has no bearer token.
func (s *e2bSite) client(t *testing.T) apitest.Client { return apitest.Client{T: t, URL: s.url} }

func (a e2bAccess) headers(more ...string) []string {
	return append(more, "E2b-Sandbox-Id", a.SandboxID, "X-Access-Token", a.EnvdAccessToken)
}

func TestE2BSandboxOutlastsItsServerAndNotItsKey(t *testing.T) {
	t.Parallel()
	storetest.EachPlace(t, func(t *testing.T, o store.Options) {
		first := serveE2B(newSite(t, o, quickProbe))
		secret := first.run("token", "create", "app", "--role", "run")
		lasting := apitest.JSON[e2bAccess](first.client(t), 201, "POST /sandboxes", "", "X-API-Key", secret)
		first.client(t).Call(200, "POST /files?path=note", "kept", lasting.headers("Content-Type", "application/octet-stream")...)
		brief := apitest.JSON[e2bAccess](first.client(t), 201, "POST /sandboxes", `{"timeout": 2}`, "X-API-Key", secret)
		_ = first.stop(syscall.SIGKILL)

		second := serveE2B(first.site)
		spell := second.command("token", "e2b")
		spell.Stdin = strings.NewReader("\ufeff\r\n" + secret + "\r\n")
		spelled, err := spell.Output()
		second.must(err)
		key, sdk := strings.TrimSpace(string(spelled)), second.client(t)
		sdk.Call(502, "GET /health", "", lasting.headers()...)
		sdk.Call(200, "POST /v2/sandboxes/"+lasting.SandboxID+"/connect", "", "X-API-Key", key)
		if note, _ := sdk.Call(200, "GET /files?path=note", "", lasting.headers()...); note != "kept" {
			t.Errorf("the file holds %q", note)
		}
		apitest.Until(t, "the timeout", func() bool {
			return len(apitest.JSON[[]e2bAccess](sdk, 200, "GET /v2/sandboxes", "", "X-API-Key", key)) == 1
		})
		sdk.Call(404, "GET /sandboxes/"+brief.SandboxID, "", "X-API-Key", key)

		second.run("token", "revoke", "app")
		sdk.Call(401, "GET /files?path=note", "", lasting.headers()...)
	})
}
