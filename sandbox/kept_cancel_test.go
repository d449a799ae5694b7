package sandbox_test

import (
	"context"
	"testing"

	"github.com/glovebox/glovebox/internal/sandboxtest"
	"github.com/glovebox/glovebox/sandbox"
)

type cancelOnWrite context.CancelFunc

func (cancel cancelOnWrite) Write(p []byte) (int, error) { cancel(); return len(p), nil }

func TestACellThatMissesAnEarlyInterruptGetsAnother(t *testing.T) {
	kept, err := sandboxtest.Runner(t).Keep(t.Context(), sandbox.Request{Policy: sandbox.Standard()})
	if err != nil {
		t.Fatal(err)
	}
	if _, err := kept.Run(t.Context(), sandbox.Request{Code: "import signal, time; x = 'kept'"}); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	const missOne = `signal.signal(signal.SIGINT, lambda *_: signal.signal(signal.SIGINT, signal.default_int_handler))
print(flush=True)
time.sleep(60)`
	if r, err := kept.Run(ctx, sandbox.Request{Code: missOne, Stdout: cancelOnWrite(cancel)}); err != nil || r.Status != sandbox.StatusCanceled {
		t.Fatalf("%+v, %v", r, err)
	}
	if r, err := kept.Run(t.Context(), sandbox.Request{Code: "print(x)"}); err != nil || r.Stdout != "kept\n" {
		t.Errorf("%+v, %v", r, err)
	}
}
