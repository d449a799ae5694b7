package docker

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"github.com/glovebox/glovebox/internal/engine"
	"github.com/glovebox/glovebox/internal/engine/gvisor"
	"github.com/glovebox/glovebox/internal/spec"
)

// box is one container, attached.
type box struct {
	daemon *Daemon
	id     string
	meter  meter

	// life ends at Destroy, and with it every request that follows the container.
	life context.Context
	end  context.CancelFunc

	conn     net.Conn
	stdout   *io.PipeReader
	stderr   engine.Diagnostics
	destroy  sync.Once
	leftover error
}

func newBox(daemon *Daemon, id string) *box {
	b := &box{daemon: daemon, id: id}
	b.life, b.end = context.WithCancel(context.Background())
	return b
}

func (b *box) start(ctx context.Context, launch engine.Spec, runtime string) error {
	api := b.daemon.api
	defer context.AfterFunc(ctx, b.end)()

	// Attach and listen first, or what a short-lived container does is lost.
	b.meter.followEvents(b.life, api, b.id)
	attached, err := api.ContainerAttach(ctx, b.id, client.ContainerAttachOptions{Stream: true, Stdin: true, Stdout: true, Stderr: true})
	if err != nil {
		// Podman sets a container up at the attach, whose answer the client drops. A start repeats it.
		if cause := b.launch(ctx, launch); cause != nil {
			return cause
		}
		return b.daemon.explain("attach to a container", err)
	}
	stdout, sink := io.Pipe()
	b.conn, b.stdout = attached.Conn, stdout
	go func() {
		_, err := stdcopy.StdCopy(sink, &b.stderr, attached.Reader)
		sink.CloseWithError(cmp.Or(b.meter.awaitExit(), err))
	}()

	if err := b.launch(ctx, launch); err != nil {
		return err
	}
	state, err := api.ContainerInspect(ctx, b.id, client.ContainerInspectOptions{})
	if errdefs.IsNotFound(err) {
		return nil // it has ended already, and so will the stream
	}
	if err != nil {
		return b.daemon.explain("inspect a container", err)
	}
	if err := checkHostConfig(state.Container.HostConfig, runtime); err != nil {
		return err // only our init has run so far
	}
	b.meter.followUsage(b.life, api, state.Container)
	return ctx.Err()
}

// checkHostConfig refuses a container that is not the one we asked for. Podman
// gives no warning of what it ignores, such as the name of a runtime.
func checkHostConfig(got *container.HostConfig, runtime string) error {
	switch {
	case got == nil || got.Memory <= 0 || got.PidsLimit == nil || *got.PidsLimit <= 0 || got.NanoCPUs <= 0:
		return &spec.RefusedError{Cause: "the daemon started the container without its limits", Fix: delegate}
	case runtime != "" && got.Runtime != runtime:
		return &spec.RefusedError{
			Cause: fmt.Sprintf("the daemon did not start the container under the runtime %q", runtime),
			Fix:   "use Docker's daemon, or the gvisor engine",
		}
	}
	return nil
}

func (b *box) launch(ctx context.Context, launch engine.Spec) error {
	_, err := b.daemon.api.ContainerStart(ctx, b.id, client.ContainerStartOptions{})
	switch {
	case err == nil:
		return nil
	case lacksProgram(err.Error(), launch.Argv[0]):
		return engine.NoProgram(launch)
	}
	return b.daemon.explain("start a container", err)
}

// lacksProgram goes by the words of runc, crun and runsc, which are all that the daemon passes on.
func lacksProgram(said, program string) bool {
	return strings.Contains(said, "executable file") || strings.Contains(said, "stat "+program+": no such file") || gvisor.LacksProgram(said, program)
}

func (b *box) Read(p []byte) (int, error)   { return b.stdout.Read(p) }
func (b *box) Write(p []byte) (int, error)  { return b.conn.Write(p) }
func (b *box) Usage() (engine.Usage, error) { return b.meter.read() }

// CatchUp implements engine.Lagging.
func (b *box) CatchUp(known int64) {
	for range 50 {
		if usage, err := b.meter.read(); err != nil || usage.OOMKills > known {
			return
		}
		time.Sleep(10 * time.Millisecond)
	}
}

func (b *box) Freeze() error {
	ctx, cancel := context.WithTimeout(b.life, requestTimeout)
	defer cancel()
	if _, err := b.daemon.api.ContainerPause(ctx, b.id, client.ContainerPauseOptions{}); err != nil {
		return b.daemon.explain("pause a container", err)
	}
	return nil
}

func (b *box) Thaw() error {
	ctx, cancel := context.WithTimeout(b.life, requestTimeout)
	defer cancel()
	if _, err := b.daemon.api.ContainerUnpause(ctx, b.id, client.ContainerUnpauseOptions{}); err != nil {
		return b.daemon.explain("resume a container", err)
	}
	return nil
}

func (b *box) Failure() error {
	if _, err := b.meter.read(); err != nil {
		return err
	}
	return fmt.Errorf("the container ended early: %s", b.stderr.String())
}

func (b *box) Destroy() error {
	b.destroy.Do(func() {
		b.end()
		if b.conn != nil {
			b.conn.Close()
			b.stdout.Close()
		}
		// A lost daemon has been reported already, and removes the container when it is back.
		err := b.daemon.remove(b.id)
		if _, lost := b.meter.read(); lost == nil {
			b.leftover = err
		}
	})
	return b.leftover
}
