package mcp

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/glovebox/glovebox/internal/bytesize"
	"github.com/glovebox/glovebox/internal/jsonshape"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/service/modeltext"
	"github.com/glovebox/glovebox/internal/service/runs"
)

const (
	// maxMessage has room for the largest code, or for inline files of about that size.
	maxMessage = 32 << 20
	// linger is how long calls get to be answered once the input has ended.
	linger = 3 * time.Second
)

// Serve speaks MCP on a pair of streams, until the input or the context ends.
func Serve(ctx context.Context, o Options, profile string, in io.Reader, out io.Writer) (err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	t := &tools{Options: o, caller: runs.Local("mcp"), told: new(told)}
	t.caller.Role = store.RoleRun // the user is an admin, but their model is not
	if t.profile, err = o.Runs.Ceiling(t.caller, profile, o.Override); err != nil {
		return err
	}
	c := &lines{out: out, messages: make(chan jsonrpc.Message), done: ctx.Done(), end: cancel}
	go c.receive(bufio.NewReaderSize(in, 64<<10))
	if err := t.server().Run(binding(ctx), c); ctx.Err() == nil {
		return err
	}
	return nil
}

// lines is the stdio transport. The SDK's own ends the session, and every kept
// sandbox with it, at the first malformed message; this one answers and goes on.
type lines struct {
	messages chan jsonrpc.Message
	done     <-chan struct{}
	end      func()
	// owed counts the calls that have no answer yet.
	owed atomic.Int64

	mu  sync.Mutex
	out io.Writer
}

func (c *lines) Connect(context.Context) (sdk.Connection, error) { return c, nil }
func (c *lines) SessionID() string                               { return "" }
func (c *lines) Close() error                                    { c.end(); return nil }

func (c *lines) Read(context.Context) (jsonrpc.Message, error) {
	select {
	case message := <-c.messages:
		return message, nil
	case <-c.done:
		return nil, io.EOF
	}
}

func (c *lines) Write(_ context.Context, message jsonrpc.Message) error {
	if _, isAnswer := message.(*jsonrpc.Response); isAnswer {
		defer c.owed.Add(-1)
	}
	line, err := jsonrpc.EncodeMessage(message)
	if err != nil {
		return err
	}
	return c.writeLine(line)
}

func (c *lines) writeLine(line []byte) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, err := c.out.Write(append(line, '\n'))
	return err
}

func (c *lines) receive(in *bufio.Reader) {
	defer c.end()
	for {
		line, err := readLine(in)
		if line = bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\ufeff"))); len(line) > 0 {
			c.deliver(line)
		}
		if err != nil {
			break
		}
	}
	for deadline := time.Now().Add(linger); c.owed.Load() > 0 && time.Now().Before(deadline); {
		time.Sleep(5 * time.Millisecond)
	}
}

// readLine reads a whole line, but keeps little more of it than maxMessage.
func readLine(in *bufio.Reader) (line []byte, err error) {
	for err = bufio.ErrBufferFull; errors.Is(err, bufio.ErrBufferFull); {
		var piece []byte
		if piece, err = in.ReadSlice('\n'); len(line) < maxMessage+in.Size() {
			line = append(line, piece...)
		}
	}
	return line, err
}

func (c *lines) deliver(line []byte) {
	message, refusal := parse(line)
	if refusal != nil {
		_ = c.writeLine(refusal) // the next answer will find the output closed
		return
	}
	if request, ok := message.(*jsonrpc.Request); ok && request.IsCall() {
		c.owed.Add(1)
	}
	select {
	case c.messages <- message:
	case <-c.done:
	}
}

// parse returns a message, or else the answer that says what is wrong with it.
func parse(text []byte) (_ jsonrpc.Message, refusal []byte) {
	refuse := func(code int64, why string) (jsonrpc.Message, []byte) {
		var id struct{ ID json.RawMessage }
		if json.Unmarshal(text, &id) != nil || (json.Unmarshal(id.ID, new(string)) != nil && json.Unmarshal(id.ID, new(float64)) != nil) {
			id.ID = nil
		}
		answer, _ := json.Marshal(map[string]any{"jsonrpc": "2.0", "id": id.ID, "error": jsonrpc.Error{Code: code, Message: modeltext.CutError(why)}})
		return nil, answer
	}
	if len(text) > maxMessage {
		return refuse(jsonrpc.CodeInvalidRequest, fmt.Sprintf("the message is over the limit of %s", bytesize.Format(maxMessage)))
	} else if err := jsonshape.CheckEncoding(text); err != nil {
		return refuse(jsonrpc.CodeParseError, err.Error())
	} else if err := json.Unmarshal(text, new(json.RawMessage)); err != nil {
		return refuse(jsonrpc.CodeParseError, "the message is not JSON: "+err.Error())
	} else if err := jsonshape.Check("the message", text, ""); err != nil {
		return refuse(jsonrpc.CodeInvalidRequest, err.Error())
	}
	message, err := jsonrpc.DecodeMessage(text)
	if answer, ok := message.(*jsonrpc.Response); ok && answer.Result == nil && answer.Error == nil {
		err = errors.New("it has no method")
	}
	if err != nil {
		return refuse(jsonrpc.CodeInvalidRequest, "the message is not one JSON-RPC 2.0 request: "+err.Error())
	}
	return message, nil
}
