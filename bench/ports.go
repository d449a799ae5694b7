//go:build linux

package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"time"
)

func init() { suites["ports"] = ports }

func ports(b *bench) error {
	const size = 100 << 20
	// The same Python serves the same files, on the host and in a sandbox.
	serveFiles := fmt.Sprintf("head -c %d /dev/urandom > large; echo 42 > small; exec %s -m http.server --bind 127.0.0.1 $0 2>/dev/null", size, python)
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	free.Close()
	port := strconv.Itoa(free.Addr().(*net.TCPAddr).Port)
	bare := b.command("sh", "-c", serveFiles, port)
	bare.Dir = b.dir
	if err := bare.Start(); err != nil {
		return err
	}
	defer func() { _ = bare.Process.Kill(); _ = bare.Wait() }()

	if err := os.WriteFile(filepath.Join(b.home, "glovebox.toml"), []byte("profiles.standard.timeout = \"1h\"\n"), 0o600); err != nil {
		return err
	}
	s, err := b.serve("--pool", "0")
	if err != nil {
		return err
	}
	defer s.stop()
	text, err := s.call("POST /v1/sandboxes", "", "sbx_")
	var created struct{ ID string }
	if err != nil || json.Unmarshal([]byte(text), &created) != nil {
		return fmt.Errorf("create a sandbox: %s: %w", text, err)
	}
	command, _ := json.Marshal(map[string]any{"argv": []string{"sh", "-c", serveFiles, port}, "background": true})
	if _, err := s.call("POST /v1/sandboxes/"+created.ID+"/commands", string(command), "running"); err != nil {
		return err
	}

	outside, inside := "http://127.0.0.1:"+port, s.url+"/v1/sandboxes/"+created.ID+"/ports/"+port
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		if s.download(outside+"/small", 3) == nil && s.download(inside+"/small", 3) == nil {
			break
		}
	}
	compare := func(title, path string, size int64) error {
		_, err := b.compare(title+" from Python's http.server",
			entrant{name: "no sandbox", run: func() error { return s.download(outside+path, size) }},
			entrant{name: "through a port", run: func() error { return s.download(inside+path, size) }})
		return err
	}
	if err := compare("A download of 100 MiB", "/large", size); err != nil {
		return err
	}
	return compare("Three bytes", "/small", 3)
}

// download reads and drops an answer, which must have this size.
func (s *server) download(address string, size int64) error {
	req, err := http.NewRequest(http.MethodGet, address, nil)
	if err != nil {
		return err
	}
	req.Header.Set("Authorization", "Bearer "+s.token)
	resp, err := s.client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	// io.Discard by itself reads so little at a time that the client would be what is measured.
	got, err := io.CopyBuffer(struct{ io.Writer }{io.Discard}, resp.Body, make([]byte, 128<<10))
	if err == nil && got != size {
		err = fmt.Errorf("GET %s: %s with %d bytes", address, resp.Status, got)
	}
	return err
}
