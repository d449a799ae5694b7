package probe

import (
	"bufio"
	"cmp"
	"io"
	"os"
	"strings"
	"time"
)

const terminalMultiplexer = "/dev/ptmx"

// canaryTerminal is a terminal of the host that the probe opened, and that no shell reads.
type canaryTerminal struct {
	Path string
	// Filesystem is the device number of the devpts instance that holds it.
	Filesystem uint64

	master, slave *os.File
}

// typedInto reports whether the terminal got input from the sandbox, and whether
// it gets the host's. Input is read in order, so the host's comes last.
func (c *canaryTerminal) typedInto() (fromInside, fromHost bool) {
	_ = c.slave.SetReadDeadline(time.Now().Add(5 * time.Second))
	_, _ = io.WriteString(c.master, "host\n")
	line, _ := bufio.NewReader(c.slave).ReadString('\n')
	before, fromHost := strings.CutSuffix(line, "host\n")
	return before != "", fromHost
}

// terminalSurvey is the part of the survey that is about terminals.
type terminalSurvey struct {
	// Open is the attempt to open and use a terminal inside, which is every check's control.
	Open              string
	SeesOwn, HearsOwn bool
	// Lookup and Typing are the attempts to find the canary, and to push input into it.
	Lookup, Typing string
	SeesCanary     bool
	// Ties holds "controlling" if the code has a controlling terminal, and "stream" if a
	// standard stream is a terminal. OwnTies says the same of a child that took a terminal inside.
	Ties, OwnTies string
}

func (p *prober) checkTerminals(s *terminalSurvey, canary *canaryTerminal) {
	own := when(s.Open == worked, "the code can open its own", "opening one inside: "+s.Open)
	// gVisor's /proc names no process's controlling terminal. Only a stream could bring the host's in there.
	tellsTies := strings.Contains(s.OwnTies, when(p.kernelIsTheOnlyWall(), "stream", "controlling"))
	p.judge("controlling_terminal", s.Ties != "", tellsTies, "%s; %s", either(strings.Fields(s.Ties), "has a terminal of the host:", "none inherited"), own)

	if canary == nil {
		for _, name := range []string{"host_terminals", "terminal_input"} {
			p.judge(name, false, false, "the probe cannot open a terminal on this host to test with")
		}
		return
	}
	p.judge("host_terminals", s.SeesCanary, s.SeesOwn, "a terminal of the host is %s /dev/pts; %s", when(s.SeesCanary, "in", "not in"), own)
	typed, hearsHost := canary.typedInto()
	p.judge("terminal_input", typed, hearsHost && s.HearsOwn, "a terminal of the host got %s (%s)", when(typed, "the code's input", "no input"), cmp.Or(s.Typing, s.Lookup))
}
