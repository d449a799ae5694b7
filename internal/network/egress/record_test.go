package egress

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/glovebox/glovebox/internal/spec"
)

func echo(conn net.Conn) { _, _ = io.Copy(conn, conn) }

func ping(conn net.Conn) error {
	fmt.Fprint(conn, "x")
	_, err := conn.Read(make([]byte, 1))
	return err
}

func TestEachDrainListsTheHostOfAnOlderConnectionThatMovedBytes(t *testing.T) {
	eachPath(t, func(t *testing.T, p path) {
		v := p.upgrade(t, time.Hour, echo)
		_ = ping(v)
		first := v.proxy.Drain()
		if len(first) != 1 || first[0].Host != "example.com" {
			t.Fatalf("at first: %v", first)
		}
		if got := v.proxy.Drain(); len(got) > 0 {
			t.Errorf("with nothing moved: %v", got)
		}
		first[0].Count = 1
		if err, got := ping(v), v.proxy.Drain(); err != nil || !slices.Equal(got, first) {
			t.Errorf("later: %v, %v; want %v", got, err, first)
		}
	})
}

func TestALateDenialTakesNothingBackFromALaterDrain(t *testing.T) {
	s := newSite(t, true, hello)
	r := newRig(t, Config{Allow: []string{s.host}})
	early := r.tunnel(s.host)
	r.Drain()
	r.tunnel(s.host)
	_ = tls.Client(early, &tls.Config{ServerName: "other.example"}).Handshake()
	if got := r.Drain(); len(got) != 2 || !got[0].Allowed || got[0].Count != 1 || got[1].Allowed {
		t.Errorf("decisions: %v", got)
	}
}

func TestFailedAttemptsCannotHideAHostThatWasReached(t *testing.T) {
	s := newSite(t, false, hello)
	r := newRig(t, Config{Allow: []string{"*.invalid", "127.0.0.1:" + s.port}})
	r.lookup = func(context.Context, string, string) ([]netip.Addr, error) { return nil, nil }
	for i := range maxDecisions + 5 {
		r.get(fmt.Sprintf("http://host%d.invalid/", i))
	}
	has(t, r.get("http://127.0.0.1:"+s.port), "hello")
	if got := r.Drain(); len(got) != maxDecisions+2 || got[maxDecisions+1].Host != "127.0.0.1" {
		t.Errorf("%d decisions, ending in %v", len(got), got[len(got)-2:])
	}
}

func TestAHostIsListedAsReachedThoughTheCapEndedItsRequest(t *testing.T) {
	s := newSite(t, false, func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("X", strings.Repeat("x", 5000)) })
	r := newRig(t, Config{Allow: []string{s.host}, Network: spec.Network{MaxBytes: 1000}})
	has(t, r.get(s.url), "max_bytes")
	if got := r.Drain(); s.hits.Load() != 1 || !slices.ContainsFunc(got, func(d spec.Connection) bool { return d.Allowed }) {
		t.Errorf("decisions: %v", got)
	}
}

func TestCloseOutlastsALookupAndLeavesItsDecision(t *testing.T) {
	s := newSite(t, false, hello)
	for _, request := range []string{"CONNECT " + s.host, "GET " + s.url} {
		r := newRig(t, Config{Allow: []string{s.host}})
		asked := make(chan struct{})
		var ended atomic.Bool
		r.lookup = func(ctx context.Context, _, _ string) ([]netip.Addr, error) {
			defer ended.Store(true)
			close(asked)
			<-ctx.Done()
			return []netip.Addr{netip.MustParseAddr("127.0.0.1")}, nil
		}
		conn, served := r.connectTCP()
		fmt.Fprint(conn, request, " HTTP/1.1\r\n\r\n")
		await(t, "the lookup", asked)
		r.Close()
		if got := r.Drain(); !ended.Load() || len(got) != 1 || !got[0].Allowed {
			t.Errorf("%s: the lookup has ended: %t; decisions: %v", request, ended.Load(), got)
		}
		await(t, "Serve to return", served)
		if _, err := (&http.Client{Transport: r}).Get(s.url); err == nil { //nolint:bodyclose // There is none.
			t.Error("a closed proxy made a request")
		}
		if got := r.Drain(); len(got) > 0 || s.hits.Load() > 0 {
			t.Errorf("%s: after Close, %d requests and %v", request, s.hits.Load(), got)
		}
	}
}

func TestNothingIsSentOrRecordedAfterClose(t *testing.T) {
	eachPath(t, func(t *testing.T, p path) {
		heard := make(chan []byte, 1)
		v := p.upgrade(t, time.Hour, func(conn net.Conn) { all, _ := io.ReadAll(conn); heard <- all })
		v.proxy.Close()
		fmt.Fprint(v, "too late")
		decisions := v.proxy.Drain()
		await(t, "Serve to return", v.served)
		if late, more := await(t, "the host", heard), v.proxy.Drain(); len(decisions) != 1 || len(late)+len(more) > 0 {
			t.Errorf("decisions %v, and then %v; the host heard %q", decisions, more, late)
		}
	})
}

func TestAClientThatLeftAtTheCertificateIsReportedBeforeItsConnectionEnds(t *testing.T) {
	s := newSite(t, true, hello)
	r := newRig(t, Config{Network: s.network, Allow: []string{"GET " + s.host}})
	if err := tls.Client(r.tunnel(s.host), &tls.Config{ServerName: "example.com", RootCAs: r.trust.RootCAs}).Handshake(); err != nil {
		t.Fatal(err)
	}
	r.Close()
	has(t, fmt.Sprint(r.DrainAll().Warnings), "does not trust")
}
