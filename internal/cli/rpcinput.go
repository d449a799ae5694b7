package cli

import (
	"bytes"
	"io"
	"sync/atomic"
)

// rpcInput is the standard input of a command that may be a server on stdio, as an MCP server is. If its
// first message is JSON-RPC, a host is at the other end, and the command may run until that lets it go.
// An open pipe alone would not do: an agent's shell leaves one to every command, whose limit must hold.
type rpcInput struct {
	from io.Reader
	// first is the start of the input, until it has been found to be JSON-RPC.
	first []byte
	// waiting is set during a read, and delivered by one that has returned bytes.
	isRPC, waiting, delivered atomic.Bool
}

const maxFirstMessage = 64 << 10

func (in *rpcInput) Read(p []byte) (int, error) {
	in.waiting.Store(true)
	n, err := in.from.Read(p)
	in.waiting.Store(false)
	if in.delivered.Store(n > 0); !in.isRPC.Load() && len(in.first) < maxFirstMessage {
		in.first = append(in.first, p[:n]...)
		_, message, _ := bytes.Cut(in.first, []byte("{"))
		message, _, _ = bytes.Cut(message, []byte("\n"))
		in.isRPC.Store(bytes.Contains(message, []byte(`"jsonrpc"`)))
	}
	return n, err
}

// attended is false once the input has ended, or the command has stopped taking it.
func (in *rpcInput) attended() bool {
	return in.isRPC.Load() && (in.waiting.Load() || in.delivered.Swap(false))
}
