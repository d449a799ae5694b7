package guest

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"net"
	"slices"
	"testing"
)

// script joins frames as an init would send them.
func script(frames ...frame) []byte {
	var data []byte
	for _, f := range frames {
		data = append(data, f.encode()...)
	}
	return data
}

func announce(name string, size uint64) frame {
	return frame{kind: saidFile, payload: append(binary.BigEndian.AppendUint64(nil, size), name...)}
}

var (
	exited = frame{kind: saidExit, payload: []byte{0, 0, 0}}
	ended  = frame{kind: saidEnd}
)

const mostFiles, mostBytes = 3, 100

// runAgainst runs a job in a sandbox whose init has been taken over, and says whatever it likes.
func runAgainst(t *testing.T, said []byte) (*Outcome, error) {
	opening := script(frame{kind: saidHello}, frame{kind: saidExit, payload: []byte{0, 1, 0}}, ended)
	s, _, err := Open(struct {
		io.Reader
		io.Writer
	}{bytes.NewReader(append(opening, said...)), io.Discard}, Setup{})
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	if err := s.Listen(func(conn net.Conn) { conn.Close() }); err != nil {
		t.Fatal(err)
	}
	return s.Run(Job{Number: 1, MaxFiles: mostFiles, MaxBytes: mostBytes, Stdout: io.Discard, Stderr: io.Discard, OnExit: func() {}})
}

func TestALyingInitIsCutOff(t *testing.T) {
	for name, said := range map[string][]byte{
		"a huge frame":           {saidStdout, 0, 0, 0, 0, 0xff, 0xff, 0xff, 0xff},
		"more than it announced": script(exited, announce("a", 1), frame{kind: saidChunk, payload: []byte("12")}),
		"two exits":              script(exited, exited),
		"one connection twice":   script(frame{kind: saidOpen, channel: 1}, frame{kind: saidOpen, channel: 1}),
	} {
		if _, err := runAgainst(t, said); !errors.Is(err, ErrProtocol) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func FuzzAnswer(f *testing.F) {
	f.Add(script(exited, announce("../a", 1), announce("/etc/a", 1), announce("a", 1<<62), announce("b", 60), announce("b", 1), announce("c", 60), ended))
	f.Add(script(exited, announce("a", 2), frame{kind: saidChunk, payload: []byte("12")}, announce("b", 0), announce("c", 0), announce("d", 0), ended))
	f.Add(script(frame{kind: saidReport, payload: []byte("junk\n{\"result\": [1]}\n{\"display\": {\"text/plain\": \"1\"}}\n{\"error\": {}}\n")}, exited, ended))
	f.Add(script(frame{kind: saidOpen, channel: 1}, frame{kind: saidData, channel: 1, payload: []byte("x")}, frame{kind: saidClose, channel: 1}, frame{kind: saidClose, channel: 1}))
	f.Fuzz(func(t *testing.T, said []byte) {
		outcome, _ := runAgainst(t, said)
		var names []string
		total := 0
		for _, file := range outcome.Files {
			if !SafeName(file.Path) || slices.Contains(names, file.Path) {
				t.Errorf("accepted the name %q", file.Path)
			}
			names, total = append(names, file.Path), total+cap(file.Content)
		}
		if len(names) > mostFiles || total > mostBytes || outcome.Result != nil && !json.Valid(outcome.Result) {
			t.Errorf("accepted %d files of %d bytes, and the result %q", len(names), total, outcome.Result)
		}
	})
}
