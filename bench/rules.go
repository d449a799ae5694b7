//go:build linux

package main

import (
	_ "embed"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync/atomic"
)

func init() { suites["rules"] = requestRules }

//go:embed rules_client.py
var rulesClient string

// requestBatch requests are timed together, so that the way into the sandbox and back counts for little.
const requestBatch = 100

func requestRules(b *bench) error {
	var connections atomic.Int64
	site := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "42") }))
	site.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			connections.Add(1)
		}
	}
	site.StartTLS()
	defer site.Close()
	for name, content := range map[string][]byte{
		"site.pem":      pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: site.Certificate().Raw}),
		"glovebox.toml": []byte("[network]\nca_files = [\"site.pem\"]\nmax_connections = 10_000_000\n"),
	} {
		if err := os.WriteFile(filepath.Join(b.home, name), content, 0o600); err != nil {
			return err
		}
	}

	host := site.Listener.Addr().String()
	rules := []string{"--allow", "read " + host + "/v1/**", "--ask", "write " + host, "--deny", host + "/v1/users/**"}
	ways := []struct {
		name  string
		flags []string
		// opened counts the connections that the site got.
		opened int64
	}{
		{name: "a host rule's blind tunnel", flags: []string{"--allow", host}},
		{name: "read and allowed by the rules", flags: rules},
		{name: "the same with a secret for the host", flags: slices.Concat(rules, []string{"--secret", "KEY@" + host})},
	}
	var entrants []entrant
	for i, way := range ways {
		send, stop, err := b.startClient(host, way.flags)
		if err != nil {
			return err
		}
		defer stop()
		entrants = append(entrants, entrant{name: way.name, run: func() error {
			defer func() { ways[i].opened += connections.Swap(0) }()
			return send()
		}})
	}
	medians, err := b.compare(fmt.Sprintf("%d requests from a sandbox on one TLS connection (target for the rules: 1.5, or 1 ms more each)", requestBatch), entrants...)
	if err != nil {
		return err
	}
	fmt.Printf("\n%-44s %10s %10s %12s\n", "One request", "ms", "ms more", "connections")
	for i, way := range ways {
		fmt.Printf("%-44s %10.3f %10.3f %12d\n", way.name, ms(medians[i])/requestBatch, ms(medians[i]-medians[0])/requestBatch, way.opened)
	}
	return nil
}

// startClient runs rules_client.py in a sandbox with these flags. Each call of send has it send one batch.
func (b *bench) startClient(host string, flags []string) (send func() error, stop func(), _ error) {
	cmd := b.command(b.binary, slices.Concat([]string{"exec", "--timeout", "1h"}, flags,
		[]string{"--", "python3", "-c", rulesClient, host, strconv.Itoa(requestBatch)})...)
	cmd.Env = append(cmd.Env, "KEY=a-key-for-the-benchmark")
	return startWorker(cmd)
}
