//go:build linux

package main

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"math/big"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/server/api/apitest"
)

// writeCertificate makes a certificate for loopback with this serial number, and its key, in one file.
func (s *site) writeCertificate(file string, serial int64) *x509.Certificate {
	public, private, err := ed25519.GenerateKey(nil)
	s.must(err)
	template := &x509.Certificate{SerialNumber: big.NewInt(serial), NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	s.must(err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	s.must(err)
	s.must(os.WriteFile(file, append(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})...), 0o600))
	certificate, err := x509.ParseCertificate(der)
	s.must(err)
	return certificate
}

// hangUp sends SIGHUP, and returns what the server has logged once it has said whether it reloaded.
func (s *server) hangUp() (said string) {
	before := len(s.log())
	_ = s.cmd.Process.Signal(syscall.SIGHUP)
	apitest.Until(s.T, "the reload", func() bool { said = s.log()[before:]; return strings.Contains(said, "reloaded") })
	return said
}

func TestSIGHUPReloadsTheCertificateUnlessItIsWrong(t *testing.T) {
	t.Parallel()
	site := newSite(t, store.Options{Home: t.TempDir()}, quickProbe)
	file := filepath.Join(site.home, "tls.pem")
	first := site.writeCertificate(file, 1)
	srv := site.serve("--pool", "0", "--tls-cert", file, "--tls-key", file)
	wantServed := func(certificate *x509.Certificate) {
		t.Helper()
		roots := x509.NewCertPool()
		roots.AddCert(certificate)
		resp, err := (&http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true}}).Get(srv.URL + "/healthz")
		site.must(err)
		site.must(resp.Body.Close())
	}
	wantServed(first)
	second := site.writeCertificate(file, 2)
	srv.hangUp()
	wantServed(second)
	site.must(os.WriteFile(file, []byte("half a file"), 0o600))
	site.wantText(srv.hangUp(), "the old one stays", "TLS certificate")
	wantServed(second)
}

func TestSIGHUPReloadsProfilesUnlessTheyAreWrong(t *testing.T) {
	t.Parallel()
	const broken = "[profiles.keyed]\nsecrets = [\"MISSING_KEY@api.invalid\"]\n[profiles.huge]\nmemory = \"64g\"\n"
	site := newSite(t, store.Options{Home: t.TempDir()}, broken+"[server]\nmemory_budget = \"4g\"\n")
	problems := []string{"profile keyed: the secret MISSING_KEY has no value", "profile huge: its memory of 64GiB can never fit server.memory_budget"}
	site.wantText(site.fail(1, "config", "check"), problems...)
	srv := site.serve("--pool", "1")
	site.wantText(srv.log(), problems...)
	kept := "POST /v1/sandboxes/" + apitest.JSON[store.Sandbox](srv.Client, 201, "POST /v1/sandboxes", "").ID + "/runs"
	srv.Call(200, kept, apitest.Code("x = 42"))
	const added = `{"code": "", "profile": "added"}`
	srv.Call(422, "POST /v1/runs", added)

	site.writeConfig("[profiles.added]\n[profiles.standard]\nmemory = \"256m\"\n[quota]\nsandboxes = 5\n[server]\nqueue = 7\n")
	site.wantText(site.run("config", "check"), "ok:", "added")
	site.wantText(srv.hangUp(), `"changed_but_needs_a_restart":["server"]`)
	for text, cause := range map[string]string{"[profiles.added": "line 1", "[profiles.added]\npids = \"9\"": "whole number", broken: "can never fit"} {
		site.writeConfig(text)
		site.wantText(srv.hangUp(), "the old one stays", cause)
	}
	site.must(os.Remove(filepath.Join(site.home, "glovebox.toml")))
	site.wantText(srv.hangUp(), "the old one stays", "no such file")

	srv.Call(200, "POST /v1/runs", added)
	site.wantAnswer(srv.Client, 200, "GET /v1/profiles", "", `"name":"added"`)
	site.wantAnswer(srv.Client, 200, "GET /v1/usage", "", `"max":5`)
	site.wantAnswer(srv.Client, 200, kept, apitest.Code("print(x)"), `"stdout":"42\n"`)
	apitest.Until(t, "the pool to follow the profile", func() bool { return srv.Run("").Sandbox.Pooled })
	srv.AwaitMetric("glovebox_pool_idle 1")
}
