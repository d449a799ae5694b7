package sandbox

import (
	"fmt"
	"io"
	"strings"
	"unicode/utf8"
)

// Cut returns text as valid UTF-8, and reports whether it had to be shortened
// to fit limit bytes. A cut keeps the head and the tail, ends on character
// boundaries, and says in between how much is missing.
func Cut(text string, limit int) (string, bool) {
	return join(text, text, int64(len(text)), limit), len(text) > limit
}

// join builds the kept text from its start, its end and its full size.
func join(head, tail string, total int64, limit int) string {
	if total <= int64(limit) {
		return strings.ToValidUTF8(head, "\uFFFD")
	}
	note := func(missing int64) string { return fmt.Sprintf("\n[... %d bytes cut ...]\n", missing) }
	half := max(0, limit-len(note(total))) / 2
	end, start := half, len(tail)-half
	for i := 1; i < utf8.UTFMax && end > 0 && !utf8.RuneStart(head[end]); i++ {
		end--
	}
	for i := 1; i < utf8.UTFMax && start < len(tail) && !utf8.RuneStart(tail[start]); i++ {
		start++
	}
	head, tail = head[:end], tail[start:]
	return strings.ToValidUTF8(head+note(total-int64(len(head)+len(tail)))+tail, "\uFFFD")
}

// capture keeps what Cut would of a stream of any length, and passes all of it on.
type capture struct {
	limit      int
	live       io.Writer
	head, tail []byte
	total      int64
}

func newCapture(limit int, live io.Writer) *capture { return &capture{limit: limit, live: live} }

func (c *capture) Write(p []byte) (int, error) {
	c.total += int64(len(p))
	c.head = append(c.head, p[:min(len(p), c.limit-len(c.head))]...)
	if keep := c.limit / 2; len(c.tail) > c.limit {
		c.tail = c.tail[:copy(c.tail, c.tail[len(c.tail)-keep:])]
	}
	c.tail = append(c.tail, p...)
	if c.live == nil {
		return len(p), nil
	}
	return c.live.Write(p)
}

func (c *capture) cut() bool { return c.total > int64(c.limit) }

func (c *capture) String() string { return join(string(c.head), string(c.tail), c.total, c.limit) }
