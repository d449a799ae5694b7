package runs

import (
	"io"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/glovebox/glovebox/internal/bytesize"
	"github.com/glovebox/glovebox/internal/spec"
	"github.com/glovebox/glovebox/sandbox"
)

// maxStdin is the most standard input that a record keeps. A stream has no end
// that is known ahead, so it cannot be refused for its size as a file is.
const maxStdin = 16 << 20

func giveStdin(req *sandbox.Request, text string) error {
	if len(text) > maxStdin {
		return spec.Invalid("stdin", "is over the limit of %s; pass data as files", bytesize.Format(maxStdin))
	} else if !utf8.ValidString(text) {
		return spec.Invalid("stdin", "is not UTF-8; pass other data as files")
	} else if text != "" {
		req.Stdin = strings.NewReader(text)
	}
	return nil
}

// stdinCopy keeps what a run reads, for a replay. The reading may outlast the run.
type stdinCopy struct {
	mu          sync.Mutex
	content     []byte
	size, limit int64
}

func captureStdin(req *sandbox.Request, limit int64) *stdinCopy {
	c := &stdinCopy{limit: limit}
	if req.Stdin != nil {
		req.Stdin = io.TeeReader(req.Stdin, c)
	}
	return c
}

func (c *stdinCopy) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.size += int64(len(p)); c.size > c.limit {
		c.content = nil
	} else {
		c.content = append(c.content, p...)
	}
	return len(p), nil
}

func (c *stdinCopy) file() *sandbox.File {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.size == 0:
		return nil
	case c.size > c.limit:
		return &sandbox.File{Path: "stdin", Size: c.size}
	}
	f := spec.NewFile("stdin", c.content)
	return &f
}
