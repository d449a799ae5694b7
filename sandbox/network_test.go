package sandbox_test

import (
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/glovebox/glovebox/internal/sandboxtest"
	"github.com/glovebox/glovebox/sandbox"
)

func TestOrdinaryClientsReachAllowedHostsOnly(t *testing.T) {
	allowed := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(make([]byte, 3<<20)) }))
	defer allowed.Close()
	other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a host with no rule was reached") }))
	defer other.Close()
	const code = `
import os, requests, subprocess, urllib.request
url = os.environ["ALLOWED"]
print(len(urllib.request.urlopen(url).read()), requests.post(url, data=b"x" * 100_000).status_code, requests.get(os.environ["OTHER"]).status_code)
for tunnel in ([], ["--proxytunnel"]):
    subprocess.run(["curl", "-sSo", "/dev/null", "-w", "%{http_code} ", *tunnel, url])
`
	sandboxtest.Each(t, func(t *testing.T, runner *sandbox.Runner, policy sandbox.Policy) {
		sandboxtest.Need(t, policy, "requests")
		policy.Allow = []string{allowed.Listener.Addr().String()}
		env := map[string]string{"ALLOWED": allowed.URL, "OTHER": other.URL}
		result := sandboxtest.Run(t, runner, sandbox.Request{Code: code, Env: env, Policy: policy})
		wantPrinted(t, result, "3145728 200 403\n200 200")
		if got := result.Network; len(got) != 2 || got[0].Count != 4 || got[1].Allowed || "http://"+got[1].Rule != other.URL {
			t.Errorf("network = %v", got)
		}

		result = sandboxtest.Run(t, runner, sandbox.Request{
			Language: sandbox.Node, Code: "fetch(process.env.ALLOWED).then(reply => console.log(reply.status))", Env: env, Policy: policy,
		})
		if result.Stdout != "200\n" && !strings.Contains(fmt.Sprint(result.Warnings), "HTTP_PROXY") {
			t.Errorf("Node neither fetched nor was told why not: %+v", result)
		}
	})
}

func trusting(t *testing.T, server *httptest.Server) sandbox.Network {
	roots := filepath.Join(t.TempDir(), "roots.pem")
	if err := os.WriteFile(roots, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600); err != nil {
		t.Fatal(err)
	}
	return sandbox.Network{CAFiles: []string{roots}}
}

func TestTheCodeUsesASecretWithoutSeeingIt(t *testing.T) {
	const value = "sk-live-4eC39HqLyjWDarjtT1"
	api := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		fmt.Fprint(w, req.Header.Get("Authorization") == "Bearer "+value, " ", req.Header.Get("Authorization"))
	}))
	defer api.Close()
	const code = `
import os, ssl, subprocess, sys, urllib.request
strict = ssl.create_default_context()
strict.verify_flags |= ssl.VERIFY_X509_STRICT
url, header = os.environ["URL"], "Bearer " + os.environ["API_KEY"]
print(urllib.request.urlopen(urllib.request.Request(url, headers={"Authorization": header}), context=strict).read().decode())
subprocess.run(["curl", "-sSH", "Authorization: " + header, url])
print(os.environ, file=sys.stderr)
`
	sandboxtest.Each(t, func(t *testing.T, _ *sandbox.Runner, policy sandbox.Policy) {
		runner := configured(t, sandbox.Config{Network: trusting(t, api)})
		policy.Secrets = []sandbox.Secret{{Name: "API_KEY", Host: api.Listener.Addr().String(), Value: value}}
		result := sandboxtest.Run(t, runner, sandbox.Request{Code: code, Env: map[string]string{"URL": api.URL}, Policy: policy})
		wantPrinted(t, result, "true Bearer [redacted]\ntrue Bearer [redacted]")
		if all, _ := json.Marshal(result); strings.Contains(string(all), value) {
			t.Errorf("the secret is in the result: %s", all)
		}
	})
}

func TestAllowingAnyHostWarns(t *testing.T) {
	policy := sandbox.Standard()
	policy.Allow = []string{"*"}
	if result := runWith(t, sandboxtest.Runner(t), policy, "pass"); !strings.Contains(fmt.Sprint(result.Warnings), "any public host") {
		t.Errorf("warnings = %q", result.Warnings)
	}
}

func TestARunWithoutNetworkIsToldHowToGetIt(t *testing.T) {
	host := httptest.NewServer(http.NotFoundHandler())
	defer host.Close()
	result := runWith(t, sandboxtest.Runner(t), sandbox.Standard(), "import urllib.request as u; u.urlopen('"+host.URL+"')")
	if !strings.Contains(fmt.Sprint(result.Warnings), "--allow") {
		t.Errorf("warnings = %q, stderr = %s", result.Warnings, result.Stderr)
	}
}
