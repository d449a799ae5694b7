//go:build linux

package main

import (
	"encoding/json"
	"fmt"
	"time"
)

func init() { suites["kept"] = keptCall }

func keptCall(b *bench) error {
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
	call := func() error {
		_, err := s.call("POST /v1/sandboxes/"+created.ID+"/runs", `{"code": "`+answer+`"}`, `"stdout":"42\n"`)
		return err
	}
	// A sandbox freezes 50 ms after a call. Bare Python gets the same pause, since a machine that has idled starts slower.
	pause := func() { time.Sleep(100 * time.Millisecond) }
	bare := b.process("bare Python", "42", python, "-c", answer)
	if _, err := b.compare(answer+" in a kept sandbox, over HTTP with the record on", bare, entrant{name: "calls in quick succession", run: call}); err != nil {
		return err
	}
	bare.before = pause
	_, err = b.compare("The same after a pause", bare, entrant{name: "a call that thaws the sandbox", run: call, before: pause})
	return err
}
