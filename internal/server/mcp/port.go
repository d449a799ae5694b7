package mcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/coder/websocket"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/glovebox/glovebox/internal/bytesize"
	"github.com/glovebox/glovebox/internal/network/ingress"
	"github.com/glovebox/glovebox/internal/service/modeltext"
	"github.com/glovebox/glovebox/internal/spec"
	"github.com/glovebox/glovebox/sandbox"
)

// replyGap is how long a WebSocket may be silent after a reply before the call answers.
const replyGap = 500 * time.Millisecond

// connections bounds the calls that are connected to each sandbox's ports.
var connections ingress.Limiter

func (t *tools) callPort(ctx context.Context, in *arguments) (*sdk.CallToolResult, error) {
	if in.Port < 1 || in.Port > 65535 {
		return nil, spec.Invalid("port", "must be between 1 and 65535")
	}
	lease, err := t.lease(ctx, in)
	if err != nil {
		return nil, err
	}
	defer lease.Release()
	if in.Preview {
		return t.preview(in)
	}
	limited, cancel := context.WithTimeout(ctx, max(time.Until(in.deadline(longestWait)), time.Second)) // with no time at all, every port would seem closed
	defer cancel()
	leave, err := connections.Enter(limited, in.Sandbox)
	if err != nil {
		return nil, cmp.Or(ctx.Err(), spec.Invalid("port", "the sandbox has %d connections, which is the most", ingress.MaxConnections))
	}
	defer leave()
	conn, err := lease.Kept.Sandbox().Dial(limited, in.Port)
	if errors.Is(err, sandbox.ErrGone) || errors.Is(err, sandbox.ErrPaused) {
		return nil, lease.Explain(err)
	} else if err != nil {
		return nil, cmp.Or(ctx.Err(), spec.Invalid("port", "%d is closed; start a server that listens on it (%.200s)", in.Port, err.Error()))
	}
	defer conn.Close()
	result, err := exchange(limited, conn, in)
	if err != nil {
		return nil, cmp.Or(ctx.Err(), spec.Invalid("port", "the call to %d failed: %.300s", in.Port, err.Error()))
	}
	return result, nil
}

func (t *tools) preview(in *arguments) (*sdk.CallToolResult, error) {
	if t.Preview == nil {
		return nil, spec.Invalid("preview", "links are served by `glovebox serve`, and this is `glovebox mcp`; the user can connect you to a server's /mcp")
	}
	link, expires, err := t.Preview(t.httpRequest, in.Sandbox, in.Port)
	return answer(fmt.Sprintf("Give the user this link, which works until %s: %s", minute(expires), link)), err
}

// exchange makes the call's request on a connection. Its client can reach nothing else, and follows no redirect.
func exchange(ctx context.Context, conn net.Conn, in *arguments) (*sdk.CallToolResult, error) {
	client := &http.Client{
		Transport:     ingress.Transport(func(context.Context) (net.Conn, error) { return conn, nil }),
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	address := fmt.Sprintf("http://localhost:%d/%s", in.Port, strings.TrimPrefix(in.Path, "/"))
	req, err := http.NewRequestWithContext(ctx, strings.ToUpper(in.Method), address, strings.NewReader(in.Body))
	if err != nil {
		return nil, err
	}
	for name, value := range in.Headers {
		req.Header.Set(name, value)
	}
	if req.Method == "WEBSOCKET" {
		return talk(ctx, address, &websocket.DialOptions{HTTPClient: client, HTTPHeader: req.Header}, in.Body)
	}
	response, err := client.Do(req)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	status := "HTTP " + response.Status
	for _, name := range []string{"Content-Type", "Location"} {
		if value := response.Header.Get(name); value != "" {
			status += "\n" + name + ": " + value
		}
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, maxImageSize+1))
	if err != nil {
		status += "\nThe body is incomplete: " + err.Error()
	} else if len(body) > maxImageSize {
		status += "\nOnly the first " + bytesize.Format(maxImageSize) + " of the body were read."
	}
	shown, _ := show(body)
	return &sdk.CallToolResult{Content: append(shown, text(modeltext.CutError(status))...)}, nil
}

// talk sends a WebSocket a message, if there is one, and collects what comes until it falls silent.
func talk(ctx context.Context, address string, options *websocket.DialOptions, message string) (*sdk.CallToolResult, error) {
	socket, _, err := websocket.Dial(ctx, address, options) //nolint:bodyclose // Dial closes it
	if err != nil {
		return nil, err
	}
	defer func() { _ = socket.CloseNow() }()
	socket.SetReadLimit(maxImageSize)
	if message != "" {
		if err := socket.Write(ctx, websocket.MessageText, []byte(message)); err != nil {
			return nil, err
		}
	}
	var replies tail
	count := 0
	for gap := longestWait; replies.dropped == 0; gap = replyGap {
		limited, cancel := context.WithTimeout(ctx, gap)
		_, reply, err := socket.Read(limited)
		silent := limited.Err() != nil
		if cancel(); err != nil && count == 0 && !silent {
			return nil, err
		} else if err != nil {
			break
		}
		replies.add(append(reply, '\n'))
		count++
	}
	return answer(replies.String(), fmt.Sprintf("Messages received: %d.", count)), nil
}
