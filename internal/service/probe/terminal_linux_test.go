package probe

import (
	"os"
	"testing"

	"github.com/glovebox/glovebox/internal/testenv"
)

// NewTerminal returns a terminal that lasts as long as the test.
func NewTerminal(t *testing.T) *os.File {
	terminal, err := openTerminal(terminalMultiplexer)
	if err != nil {
		testenv.Missing(t, "%v", err)
	}
	t.Cleanup(func() { terminal.slave.Close(); terminal.master.Close() })
	return terminal.slave
}

func TestAHostWithoutTerminalsLeavesTheirChecksUnknown(t *testing.T) {
	for _, multiplexer := range []string{t.TempDir() + "/absent", os.DevNull} {
		canary, err := openTerminal(multiplexer)
		if err == nil {
			t.Fatalf("%s gave a terminal", multiplexer)
		}
		var probe prober
		probe.checkTerminals(&terminalSurvey{Open: worked, SeesOwn: true, HearsOwn: true, OwnTies: "controlling stream"}, canary)
		if got := probe.report.Checks; len(got) != 3 || got[0].Status != Pass || got[1].Status != Unknown || got[2].Status != Unknown {
			t.Errorf("checks: %v", got)
		}
	}
}
