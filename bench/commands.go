//go:build linux

package main

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

func init() { suites["commands"], suites["trees"] = commandRoundTrip, treeTransfer }

// persistentSandbox creates one, and returns its path.
func (s *server) persistentSandbox() (string, error) {
	text, err := s.call("POST /v1/sandboxes", `{"persistent": true}`, "sbx_")
	if err != nil {
		return "", err
	}
	var created struct{ ID string }
	err = json.Unmarshal([]byte(text), &created)
	return "/v1/sandboxes/" + created.ID, err
}

func (s *server) request(name, route, body, want string) entrant {
	return entrant{name: name, run: func() error {
		_, err := s.call(route, body, want)
		return err
	}}
}

func commandRoundTrip(b *bench) error {
	s, err := b.serve("--pool", "0")
	if err != nil {
		return err
	}
	defer s.stop()
	box, err := s.persistentSandbox()
	if err != nil {
		return err
	}
	argv := s.request(`{"argv": ["true"]}`, "POST "+box+"/commands", `{"argv": ["true"]}`, `"status":"ok"`)
	if _, err := b.compare("A command over HTTP with the record on, against bare Python (target: 0.3)",
		b.process("bare Python", "42", python, "-c", answer), argv,
		s.request(`{"command": "true"}`, "POST "+box+"/commands", `{"command": "true"}`, `"status":"ok"`)); err != nil {
		return err
	}

	image := os.Getenv("GLOVEBOX_TEST_DOCKER_IMAGE")
	if os.Getenv("DOCKER_HOST") == "" || image == "" {
		fmt.Println("\nThe comparison with docker exec needs DOCKER_HOST and GLOVEBOX_TEST_DOCKER_IMAGE, which .ci/services sets.")
		return nil
	}
	started, err := b.command("docker", "run", "--detach", "--rm", "--network", "none", image, "sleep", "600").Output()
	if err != nil {
		return fmt.Errorf("start a container: %w", err)
	}
	container := strings.TrimSpace(string(started))
	_, err = b.compare("The same against docker exec (target: 0.2)", b.process("docker exec", "", "docker", "exec", container, "true"), argv)
	return errors.Join(err, b.command("docker", "rm", "--force", container).Run())
}

// sourceTree returns a tar of 10,000 files of 2 KiB, in 100 folders.
func sourceTree() ([]byte, error) {
	var archive bytes.Buffer
	w, content := tar.NewWriter(&archive), bytes.Repeat([]byte("x"), 2<<10)
	for i := range 10_000 {
		if err := w.WriteHeader(&tar.Header{Name: fmt.Sprintf("d%d/f%d", i/100, i), Mode: 0o644, Size: int64(len(content))}); err != nil {
			return nil, err
		}
		if _, err := w.Write(content); err != nil {
			return nil, err
		}
	}
	err := w.Close()
	return archive.Bytes(), err
}

func treeTransfer(b *bench) error {
	b.rounds = min(b.rounds, 7) // each takes a second or more
	s, err := b.serve("--pool", "0")
	if err != nil {
		return err
	}
	defer s.stop()
	box, err := s.persistentSandbox()
	if err != nil {
		return err
	}
	archive, err := sourceTree()
	if err != nil {
		return err
	}
	// The sandbox's disk is below b.dir too, so both write to the same filesystem.
	source, folder, tree := filepath.Join(b.dir, "tree.tar"), filepath.Join(b.dir, "tree"), box+"/files/tree"
	if err := os.WriteFile(source, archive, 0o600); err != nil {
		return err
	}
	var untimed error
	plain, put := b.process("tar -x", "", "tar", "-xf", source, "-C", folder), s.request("PUT ?tar=true", "PUT "+tree+"?tar=true", string(archive), "")
	plain.before = func() { untimed = errors.Join(untimed, os.RemoveAll(folder), os.Mkdir(folder, 0o700)) }
	put.before = func() {
		_, err := s.call("POST "+box+"/commands", `{"argv": ["rm", "-rf", "tree"]}`, `"status":"ok"`)
		untimed = errors.Join(untimed, err)
	}
	if _, err := b.compare("A tree of 10,000 files into a persistent sandbox (target: 3)", plain, put); err != nil || untimed != nil {
		return errors.Join(err, untimed)
	}
	_, err = b.compare("The same tree out of it (target: 3)",
		b.process("tar -c", "d99/f9999", "tar", "-cf", "-", "-C", folder, "."), s.request("GET ?tar=true", "GET "+tree+"?tar=true", "", "d99/f9999"))
	return err
}
