//go:build linux && amd64

package microvm

import (
	"bufio"
	"cmp"
	"errors"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/glovebox/glovebox/internal/engine/microvm/inside"
	"github.com/glovebox/glovebox/internal/termsafe"
)

// The end of the console that is kept: so many lines, of so many bytes.
const tailLines, lineLength = 8, 200

// console is a machine's serial port. It carries the kernel's messages, and the answers of package inside.
// Those only explain a result, and enforce nothing.
type console struct {
	questions chan byte
	// up is closed at the first answer, and ended when QEMU has gone.
	up, ended chan struct{}

	mu   sync.Mutex
	tail []string
	last inside.Answer
	// These count questions.
	asked, answered int
	// late is set while an answer has not come in the time that it was given.
	late bool
	// arrived is closed, and replaced, at each answer.
	arrived chan struct{}
}

func newConsole(port io.ReadWriter) *console {
	c := &console{questions: make(chan byte, 64), ended: make(chan struct{}), arrived: make(chan struct{})}
	c.up = c.arrived
	go c.read(port)
	go func() { // a machine that does not read holds up nothing but this
		for {
			select {
			case question := <-c.questions:
				_, _ = port.Write([]byte{question})
			case <-c.ended:
				return
			}
		}
	}()
	return c
}

func (c *console) read(port io.Reader) {
	defer close(c.ended)
	for lines := bufio.NewReader(port); ; {
		line, err := lines.ReadSlice('\n')
		c.note(line)
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return
		}
	}
}

func (c *console) note(line []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if a, ok := inside.ParseAnswer(line); ok {
		if c.last = a; a.Asked {
			c.answered++
		}
		c.late = c.late && c.answered < c.asked
		close(c.arrived)
		c.arrived = make(chan struct{})
		return
	}
	// The kernel indents its call traces, which would push the cause of a panic out.
	if text := strings.TrimRight(string(line), "\r\n"); text != "" && text[0] != ' ' && !isRegisters(text) {
		c.tail = append(c.tail[max(0, len(c.tail)+1-tailLines):], termsafe.Line(text[:min(len(text), lineLength)]))
	}
}

func isRegisters(line string) bool {
	name, _, _ := strings.Cut(line, ": ")
	return slices.Contains([]string{"RIP", "Code", "RSP", "RAX", "RDX", "RBP", "R10", "R13"}, name)
}

// ask reports whether the answer came in so much time. A machine that is not up is asked nothing.
func (c *console) ask(question byte, wait time.Duration) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !isClosed(c.up) {
		return false
	}
	select {
	case c.questions <- question:
		c.asked++
	default:
		return false
	}
	mine, timeout := c.asked, time.After(wait)
	for over := false; c.answered < mine && !over; {
		arrived := c.arrived
		c.mu.Unlock()
		select {
		case <-arrived:
		case <-timeout:
			over = true
		case <-c.ended:
			over = true
		}
		c.mu.Lock()
	}
	c.late = c.late || wait > 0 && c.answered < mine
	return c.answered >= mine
}

// refresh is ask for a caller who asks often. It waits only once for a machine that has fallen silent.
func (c *console) refresh(question byte, wait time.Duration) {
	c.mu.Lock()
	late := c.late
	if c.mu.Unlock(); !late {
		c.ask(question, wait)
	}
}

func (c *console) latest() inside.Answer {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.last
}

// String returns the end of the console as one line.
func (c *console) String() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return cmp.Or(strings.Join(c.tail, " | "), "nothing")
}
