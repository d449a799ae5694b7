package mcp

import (
	"bytes"
	"context"
	"sync"
	"sync/atomic"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/glovebox/glovebox/internal/termsafe"
	"github.com/glovebox/glovebox/sandbox"
)

// A report goes out at each new phase, and every beat, which hosts take as a reason to keep waiting.
const beat = time.Second

// progress reports a call's phase, or the last line that it printed. The run never waits for a report.
type progress struct {
	message atomic.Value
	changed chan struct{}
	stop    func()
}

func startProgress(ctx context.Context, req *sdk.CallToolRequest) *progress {
	ctx, cancel := context.WithCancel(ctx)
	var reporter sync.WaitGroup
	p := &progress{changed: make(chan struct{}, 1), stop: func() { cancel(); reporter.Wait() }}
	p.message.Store("waiting")
	if token := req.Params.GetProgressToken(); token != nil {
		reporter.Go(func() {
			for count := 1.0; ; count++ {
				select {
				case <-ctx.Done():
					return
				case <-p.changed:
				case <-time.After(beat):
				}
				report := &sdk.ProgressNotificationParams{ProgressToken: token, Progress: count, Message: p.message.Load().(string)}
				_ = req.Session.NotifyProgress(context.WithoutCancel(ctx), report) // a client that has left cancels the call
			}
		})
	}
	return p
}

func (p *progress) enter(phase sandbox.Phase) {
	p.message.Store(map[sandbox.Phase]string{
		sandbox.PhaseInstall: "installing packages", sandbox.PhaseStart: "starting the sandbox", sandbox.PhaseExecute: "running",
	}[phase])
	select {
	case p.changed <- struct{}{}:
	default:
	}
}

func (p *progress) Write(printed []byte) (int, error) {
	line := bytes.TrimSpace(printed[max(0, len(printed)-200):])
	if line = line[bytes.LastIndexAny(line, "\r\n")+1:]; len(line) > 0 {
		p.message.Store("running: " + termsafe.Line(string(line)))
	}
	return len(printed), nil
}
