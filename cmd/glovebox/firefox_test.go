//go:build linux

package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/glovebox/glovebox/internal/server/api/apitest"
	"github.com/glovebox/glovebox/internal/testenv"
)

// firefox is a tab, driven by WebDriver BiDi.
type firefox struct {
	conn *websocket.Conn
	tab  string
}

type object = map[string]any

func newFirefox(t *testing.T) driver {
	program, profile := testenv.Program(t, "firefox-esr"), t.TempDir()
	must := (&site{t: t}).must
	preferences, err := os.ReadFile("testdata/page/firefox.js")
	must(cmp.Or(err, os.WriteFile(filepath.Join(profile, "user.js"), preferences, 0o600)))
	cmd := exec.Command(program, "--headless", "--no-remote", "--profile", profile, "--remote-debugging-port", "0")
	cmd.Env = []string{"HOME=" + profile, "PATH=" + os.Getenv("PATH"), "LC_ALL=C.UTF-8"}
	exited := background(t, cmd)
	var server struct {
		Port int `json:"ws_port"`
	}
	apitest.Until(t, "Firefox", func() bool {
		if exited() {
			t.Fatal("Firefox has ended")
		}
		text, _ := os.ReadFile(filepath.Join(profile, "WebDriverBiDiServer.json"))
		return json.Unmarshal(text, &server) == nil
	})
	conn, _, err := websocket.Dial(t.Context(), fmt.Sprintf("ws://127.0.0.1:%d/session", server.Port), nil) //nolint:bodyclose // the connection has it
	must(err)
	t.Cleanup(func() { _ = conn.CloseNow() })
	conn.SetReadLimit(-1)
	f := &firefox{conn: conn}
	var created struct{ Context string }
	must(cmp.Or(f.call("session.new", object{"capabilities": object{}}, nil), f.call("browsingContext.create", object{"type": "tab"}, &created)))
	f.tab = created.Context
	return f
}

// call subscribes to no event, so the next message is the answer.
func (f *firefox) call(method string, params object, result any) error {
	ctx, cancel := context.WithTimeout(context.Background(), browserPatience)
	defer cancel()
	answer := struct {
		Error, Message string
		Result         any
	}{Result: result}
	if err := cmp.Or(wsjson.Write(ctx, f.conn, object{"id": 1, "method": method, "params": params}), wsjson.Read(ctx, f.conn, &answer)); err != nil || answer.Error != "" {
		return fmt.Errorf("%s: %w", method, cmp.Or(err, fmt.Errorf("%s: %s", answer.Error, answer.Message)))
	}
	return nil
}

type remoteValue struct{ Value, SharedID string }

func (f *firefox) script(expression string) (remoteValue, error) {
	var answer struct {
		Result           json.RawMessage
		ExceptionDetails struct{ Text string }
	}
	err := f.call("script.evaluate", object{"expression": expression, "target": object{"context": f.tab}, "awaitPromise": true}, &answer)
	if err == nil && answer.Result == nil {
		err = fmt.Errorf("%s: %s", expression, answer.ExceptionDetails.Text)
	}
	var value remoteValue
	_ = json.Unmarshal(answer.Result, &value) // an element's value is no text, and is not needed
	return value, err
}

func (f *firefox) evaluate(script string) ([]byte, error) {
	value, err := f.script(`Promise.resolve((` + script + `)).then(value => JSON.stringify(value ?? null))`)
	return []byte(value.Value), err
}

func (f *firefox) navigate(address string) error {
	return f.call("browsingContext.navigate", object{"context": f.tab, "url": address, "wait": "complete"}, nil)
}

func (f *firefox) perform(device string, actions ...object) error {
	return f.call("input.performActions", object{"context": f.tab, "actions": []object{{"type": device, "id": device, "actions": actions}}}, nil)
}

func (f *firefox) click(x, y float64) error {
	return f.perform("pointer", object{"type": "pointerMove", "x": int(x), "y": int(y)}, object{"type": "pointerDown", "button": 0}, object{"type": "pointerUp", "button": 0})
}

func (f *firefox) keys(text string) error {
	var actions []object
	for _, key := range strings.ReplaceAll(text, "\r", "\ue007") { // WebDriver's Enter
		actions = append(actions, object{"type": "keyDown", "value": string(key)}, object{"type": "keyUp", "value": string(key)})
	}
	return f.perform("key", actions...)
}

func (f *firefox) resize(width, height int64) error {
	return f.call("browsingContext.setViewport", object{"context": f.tab, "viewport": object{"width": width, "height": height}}, nil)
}

func (f *firefox) attach(input, path string) error {
	element, err := f.script(input)
	if err != nil {
		return err
	}
	return f.call("input.setFiles", object{"context": f.tab, "element": object{"sharedId": element.SharedID}, "files": []string{path}}, nil)
}

func (f *firefox) dropCookies() error { return f.call("storage.deleteCookies", object{}, nil) }
