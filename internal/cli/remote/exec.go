package remote

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/sandbox"
)

const (
	// maxMessage has room for a run's record.
	maxMessage = 64 << 20
	// cancelTimeout bounds the wait for a command to end once it has been told to.
	cancelTimeout = 5 * time.Second
)

// Command is the request that starts a command.
type Command struct {
	Argv       []string          `json:"argv"`
	Dir        string            `json:"cwd,omitempty"`
	Env        map[string]string `json:"env,omitempty"`
	Terminal   *sandbox.Terminal `json:"terminal,omitempty"`
	Limits     Limits            `json:"limits,omitzero"`
	Background bool              `json:"background,omitempty"`
}

// Limits are those that a request tightens.
type Limits struct {
	TimeoutMS int64   `json:"timeout_ms,omitempty"`
	Memory    int64   `json:"memory_bytes,omitempty"`
	CPUs      float64 `json:"cpus,omitempty"`
	Processes int     `json:"processes,omitempty"`
	Scratch   int64   `json:"scratch_bytes,omitempty"`
}

// Streams connect a command to its user. Each may be nil.
type Streams struct {
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	Resize         <-chan sandbox.WindowSize
	// Started is called before any of the others is used. If it returns false, they never are.
	Started func() bool
}

// execution is one command over one WebSocket.
type execution struct {
	Streams
	socket *websocket.Conn
	// id gets the run's ID once it has started.
	id chan string
}

// Exec runs a command in the sandbox at this path, and returns its run. If ctx ends first, it ends the command.
func (c *Client) Exec(ctx context.Context, path string, cmd Command, streams Streams) (*store.Run, error) {
	socket, err := c.Dial(ctx, path+"/exec")
	if err != nil {
		return nil, err
	}
	defer socket.CloseNow() //nolint:errcheck // the server may have closed it
	socket.SetReadLimit(maxMessage)
	if err := wsjson.Write(ctx, socket, cmd); err != nil {
		return nil, err
	}
	life, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	e, ended := &execution{streams, socket, make(chan string, 1)}, make(chan error, 1)
	var run *store.Run
	go func() {
		var err error
		run, err = e.receive(life)
		ended <- err
	}()
	select {
	case err := <-ended:
		return run, err
	case <-ctx.Done():
	}

	// Hanging up would end it too, but not before we exit, and not until the server had read all of the input.
	limited, cancel := context.WithTimeout(life, cancelTimeout)
	defer cancel()
	for {
		select {
		case id := <-e.id:
			_ = c.Call(limited, http.MethodPost, "/v1/runs/"+id+"/cancel", nil, nil) // it may have ended by itself
		case err := <-ended:
			return run, err
		case <-limited.Done():
			return nil, ctx.Err()
		}
	}
}

func (e *execution) receive(ctx context.Context) (*store.Run, error) {
	for {
		kind, message, err := e.socket.Read(ctx)
		if err != nil {
			return nil, fmt.Errorf("the connection to the server was lost, which ends the command: %w", err)
		}
		if kind == websocket.MessageBinary {
			e.print(message)
			continue
		}
		var text struct {
			Started, Refused string
			Run              *store.Run
		}
		switch err := json.Unmarshal(message, &text); {
		case err != nil || text.Run != nil:
			return text.Run, err
		case text.Refused != "":
			return nil, errors.New(text.Refused)
		case text.Started != "":
			e.id <- text.Started
			if e.Started != nil && !e.Started() {
				e.Streams = Streams{}
			}
			go e.sendInput(ctx)
			go e.sendSizes(ctx)
		}
	}
}

// print takes a message whose first byte is the number of its stream.
func (e *execution) print(message []byte) {
	if len(message) == 0 {
		return
	}
	to := e.Stdout
	if message[0] == 2 {
		to = e.Stderr
	}
	if to != nil {
		_, _ = to.Write(message[1:]) // a writer that minds ends the context
	}
}

func (e *execution) sendInput(ctx context.Context) {
	if e.Stdin != nil {
		_, _ = io.Copy(inputWriter{ctx, e.socket}, e.Stdin) // receive reports a broken connection
	}
	_ = wsjson.Write(ctx, e.socket, map[string]bool{"close_input": true})
}

type inputWriter struct {
	ctx    context.Context
	socket *websocket.Conn
}

func (w inputWriter) Write(p []byte) (int, error) {
	return len(p), w.socket.Write(w.ctx, websocket.MessageBinary, p)
}

func (e *execution) sendSizes(ctx context.Context) {
	for {
		select {
		case size := <-e.Resize:
			_ = wsjson.Write(ctx, e.socket, map[string]any{"resize": size})
		case <-ctx.Done():
			return
		}
	}
}
