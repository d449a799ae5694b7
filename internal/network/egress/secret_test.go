package egress

import (
	"bufio"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"pgregory.net/rapid"

	"github.com/glovebox/glovebox/internal/spec"
)

const value = "sk-live/4eC39+HqLyjWDarjtT1"

func secretRig(t *testing.T, s *site, allow ...string) (*rig, string) {
	r := newRig(t, Config{Allow: allow, Network: s.network, Secrets: []spec.Secret{{Name: "KEY", Host: s.host, Value: value + "\r\n"}}})
	return r, r.Placeholder("KEY")
}

func TestASecretGoesToItsHostAlone(t *testing.T) {
	seen := make(chan string, 10)
	note := func(_ http.ResponseWriter, req *http.Request) {
		_, password, _ := req.BasicAuth()
		seen <- req.Header.Get("Authorization") + "|" + password + "|" + req.URL.RawQuery
	}
	bound, other := newSite(t, true, note), newSite(t, true, note)
	r, key := secretRig(t, bound, other.host)
	r.get(bound.url+"/?"+key, "Authorization", "Bearer "+key)
	has(t, <-seen, "Bearer "+value+"||"+key)
	r.get(bound.url, "Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte("me:"+key)))
	has(t, <-seen, "|"+value+"|")
	r.get(other.url, "Authorization", key)
	has(t, <-seen, key)
	has(t, r.get(bound.url, "Authorization", key, "Host", "other.example"), "403", "Host header")
	has(t, exchange(r.connect(), "GET "+bound.url+" HTTP/1.1\r\nHost: other.example\r\nX: "+key+"\r\n\r\n"), "403", "Host header")
	if len(seen) > 0 {
		t.Errorf("sent with a false Host header: %s", <-seen)
	}
}

func TestASecretIsNotSentToAnUntrustedCertificate(t *testing.T) {
	s := newSite(t, true, hello)
	s.network = spec.Network{}
	r, key := secretRig(t, s)
	has(t, r.get(s.url, "X", key), "502", "certificate")
}

func TestASecretNeedsTLSLoopbackOrAnOptIn(t *testing.T) {
	s := newSite(t, false, hello)
	r, key := secretRig(t, s)
	has(t, r.get(s.url, "X", key), "403", "plain_http")
	has(t, r.get(s.url), "hello")

	s.network.PlainHTTP = []string{"example.com"}
	r, key = secretRig(t, s)
	has(t, r.get(s.url, "X", key), "hello")

	s.network, s.host = spec.Network{}, "localhost:"+s.port
	r, key = secretRig(t, s)
	has(t, r.get("http://"+s.host, "X", key), "hello")
}

func TestAnEchoIsRedacted(t *testing.T) {
	compressed := func(name string, open func(io.Writer) io.WriteCloser) func(http.ResponseWriter, *http.Request, string) {
		return func(w http.ResponseWriter, _ *http.Request, got string) {
			w.Header().Set("Content-Encoding", name)
			out := open(w)
			fmt.Fprint(out, got)
			out.Close()
		}
	}
	raw := func(format string) func(http.ResponseWriter, *http.Request, string) {
		return func(w http.ResponseWriter, _ *http.Request, got string) {
			conn, _, _ := http.NewResponseController(w).Hijack()
			fmt.Fprintf(conn, format, got)
			conn.Close()
		}
	}
	for name, c := range map[string]struct {
		echo func(http.ResponseWriter, *http.Request, string)
		want string
	}{
		"gzip":    {compressed("gzip", func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) }), redacted},
		"zlib":    {compressed("deflate", func(w io.Writer) io.WriteCloser { return zlib.NewWriter(w) }), redacted},
		"deflate": {compressed("deflate", func(w io.Writer) io.WriteCloser { out, _ := flate.NewWriter(w, 9); return out }), redacted},
		"unknown": {compressed("br", func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) }), "cannot be checked"},
		"split": {func(w http.ResponseWriter, _ *http.Request, got string) {
			for _, letter := range got {
				fmt.Fprintf(w, "%c", letter)
				w.(http.Flusher).Flush()
			}
		}, redacted},
		"range": {func(w http.ResponseWriter, req *http.Request, got string) {
			http.ServeContent(w, req, "", time.Time{}, strings.NewReader(got))
		}, redacted},
		"escaped": {func(w http.ResponseWriter, _ *http.Request, got string) {
			fmt.Fprint(w, url.QueryEscape(got), " ", strings.ReplaceAll(got, "/", `\/`), " ", base64.StdEncoding.EncodeToString([]byte("a"+got)))
		}, redacted + " " + redacted + " YX" + redacted},
		"header":      {raw("HTTP/1.1 200 OK\r\nX: %s\r\n\r\n"), redacted},
		"status":      {raw("HTTP/1.1 401 %s\r\n\r\n"), redacted},
		"malformed":   {raw("%s\r\n\r\n"), redacted},
		"early hint":  {raw("HTTP/1.1 103 Hint\r\nX: %s\r\n\r\nHTTP/1.1 200 OK\r\n\r\nfine"), "fine"},
		"trailer":     {raw("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\nTrailer: X\r\n\r\n4\r\nfine\r\n0\r\nX: %s\r\n\r\n"), "fine"},
		"ended early": {raw("HTTP/1.1 200 OK\r\nContent-Length: 999\r\n\r\n%.25s"), "EOF"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, true, func(w http.ResponseWriter, req *http.Request) { c.echo(w, req, req.Header.Get("X")) })
			r, key := secretRig(t, s)
			got := r.get(s.url, "X", key, "Range", "bytes=1-") + fmt.Sprint(r.Drain())
			if has(t, got, c.want); strings.Contains(got, "HqLyjW") {
				t.Errorf("the secret came back: %s", got)
			}
		})
	}
}

func TestEventsFromASecretsHostAreNotDelayed(t *testing.T) {
	read := make(chan struct{})
	defer close(read)
	s := newSite(t, true, func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "data: 1\n")
		w.(http.Flusher).Flush()
		<-read
	})
	r, _ := secretRig(t, s)
	reply, err := r.client.Get(s.url)
	if err != nil {
		t.Fatal(err)
	}
	defer reply.Body.Close()
	line, _ := bufio.NewReader(reply.Body).ReadString('\n')
	has(t, line, "data: 1")
}

func TestRedactionDoesNotDependOnHowAReplyIsSplit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		forms := redactor{}
		for _, form := range rapid.SliceOfN(rapid.StringMatching(`[xy]{1,5}`), 1, 3).Draw(t, "forms") {
			forms = append(forms, []byte(form))
		}
		text := rapid.StringMatching("[xyz\n]{0,40}").Draw(t, "text")
		whole := forms.text(text)
		if split, _ := io.ReadAll(forms.reader(iotest.OneByteReader(strings.NewReader(text)))); string(split) != whole {
			t.Fatalf("whole %q, split %q", whole, split)
		}
		for _, form := range forms {
			if strings.Contains(whole, string(form)) || !strings.Contains(whole, redacted) && whole != text {
				t.Fatalf("got %q", whole)
			}
		}
	})
}

func TestTheRunsAuthoritySignsForItsHostsAlone(t *testing.T) {
	a, err := newAuthority([]string{"api.example.com"})
	if err != nil {
		t.Fatal(err)
	}
	roots := x509.NewCertPool()
	roots.AddCert(a.root)
	for host, want := range map[string]bool{"api.example.com": true, "other.example": false, "127.0.0.1": false} {
		signed, _ := a.certificate(host)
		leaf, _ := x509.ParseCertificate(signed.Certificate[0])
		if _, err := leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: host}); (err == nil) != want || leaf.AuthorityKeyId == nil {
			t.Errorf("%s: %v", host, err)
		}
	}
}

func TestBadSecretsAreRefusedWithoutTheirValue(t *testing.T) {
	for _, s := range []spec.Secret{
		{Name: "K", Host: "*.example.com", Value: value}, {Name: "K", Host: "a/b", Value: value},
		{Name: "K", Host: "a", Value: value + "\nX: y"}, {Name: "K", Host: "a"}, {Host: "a", Value: value},
	} {
		if err := checkSecret(s); err == nil || strings.Contains(err.Error(), value) {
			t.Errorf("%v: %v", s, err)
		}
	}
}

func TestCertificatesOutlastAWaitInThePool(t *testing.T) {
	s := newSite(t, true, hello)
	r, key := secretRig(t, s)
	r.trust.Time = func() time.Time { return time.Now().Add(48 * time.Hour) }
	has(t, r.get(s.url, "X", key), "200 OK")
}
