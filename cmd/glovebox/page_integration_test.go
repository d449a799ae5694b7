//go:build linux

package main

import (
	"crypto/x509"
	"encoding/pem"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/server/api/apitest"
	"github.com/glovebox/glovebox/internal/testenv"
)

// startNginx serves HTTPS at an address, by testdata/page/nginx.conf.
func (v visit) startNginx(address, upstream string) {
	folder := v.t.TempDir()
	lender := httptest.NewTLSServer(nil) // of a certificate
	lender.Close()
	certificate := lender.TLS.Certificates[0]
	key, err := x509.MarshalPKCS8PrivateKey(certificate.PrivateKey)
	v.must(err)
	both := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Certificate[0]}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...)
	v.must(os.WriteFile(filepath.Join(folder, "cert.pem"), both, 0o600))
	settings, err := os.ReadFile("testdata/page/nginx.conf")
	v.must(err)
	v.must(os.WriteFile(filepath.Join(folder, "nginx.conf"), []byte(strings.NewReplacer("ADDRESS", address, "UPSTREAM", upstream).Replace(string(settings))), 0o600))
	exited := background(v.t, exec.Command(testenv.Program(v.t, "nginx"), "-p", folder, "-c", "nginx.conf", "-e", "error.log"))
	apitest.Until(v.t, "nginx", func() bool {
		if log, _ := os.ReadFile(filepath.Join(folder, "error.log")); exited() {
			v.t.Fatalf("nginx has ended: %s", log)
		}
		return answers("https://" + address + "/glovebox/sign-in")
	})
}

func behindNginx(v visit) {
	testenv.Program(v.t, "nginx")
	address := freeAddress(v.t)
	public := "https://" + address + "/glovebox"
	v.keepPublicURL()
	v.startNginx(address, v.serve("--pool", "0", "--public-url", public).URL)
	v.signIn("builder")
	v.until(withJSON(`location.href === %s`, public+"/"))
	// The run cannot end before its request is decided, so what shows until then has been streamed.
	start := func(base string) {
		v.open(base + "/playground")
		v.enter("Profile", "api")
		v.play("import urllib.request as u\nprint('so', 'far', flush=True)\nprint('status', u.urlopen(u.Request('http://" + v.shop.host + "/item', b'1', method='PUT')).status)")
	}
	approve := func() {
		var open []store.Approval
		apitest.Until(v.t, "the request", func() bool {
			open = apitest.JSON[struct{ Approvals []store.Approval }](v.srv.Client, 200, "GET /v1/approvals?limit=1", "").Approvals
			return len(open) > 0 && open[0].Owner.Kind == store.OwnerRequest
		})
		v.srv.Call(200, "POST /v1/approvals/"+open[0].ID+"/approve", "")
	}
	start(public)
	v.sees("so far", "This run waits for a person")
	approve()
	v.sees("status 200", "Open the record")

	start("https://" + address + "/buffered")
	v.sees("a proxy may hold its output back")
	v.lacks("so far")
	approve()
	v.sees("so far\nstatus 200")
	v.press("Sign out")
	v.sees("Sign in")
	v.navigate("about:blank")
}

// The probe fails where a container engine's socket would be in sight, and an empty folder of that name will do.
// A server then runs no more code, so it is not the shared one.
func failingProbeIsShown(v visit) {
	lent, err := os.MkdirTemp("", "lent")
	v.must(err)
	defer os.Remove(lent)
	v.must(os.Chmod(lent, 0o755))
	s := newSite(v.t, store.Options{Home: v.t.TempDir()}, `profiles.leaky.mounts = ["`+lent+`:/run/podman"]`)
	srv, b := s.serve("--pool", "0"), &tab{s, v.driver}
	s.run("token", "create", "operator", "--role", "admin")
	b.signIn("operator")
	b.open(srv.URL + "/isolation?profile=leaky")
	b.press("Run the probe")
	b.until(showing(".notice.bad", "failed"))
	b.until(`/cannot reach the host's sockets.*Fail.*podman/s.test(document.querySelector(".checks:not(.profiles) tbody tr").innerText)`)
	b.sees("this server runs no code")
	b.accessible()
	b.open(srv.URL + "/playground")
	b.press("Run")
	b.until(showing(".notice.bad", "probe of profile leaky fails"))
	b.navigate("about:blank")
}
