package sandbox

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"path/filepath"
	"runtime"

	"github.com/glovebox/glovebox/internal/guest"
	"github.com/glovebox/glovebox/internal/rootfs/untar"
	"github.com/glovebox/glovebox/internal/spec"
)

var lentLimits = untar.Limits{Bytes: 128 * mib, Entries: 1000}

// lentPython returns a small Python to be the init of an image that has none.
// It is a copy of this host's or, for Docker where that cannot be had, of the default image's.
func (r *Runner) lentPython(ctx context.Context, borrower Policy) (layer spec.Layer, err error) {
	sources := []Policy{{Engine: borrower.EngineName()}}
	if borrower.EngineName() == Docker && runtime.GOOS == "linux" {
		sources = []Policy{{Engine: Native}, {Engine: Docker}}
	} else if borrower.EngineName() == MicroVM { // which would copy all of the host's programs first
		sources = []Policy{{Engine: Native}}
	}
	for _, source := range sources {
		source.Limits = Standard().Limits
		if layer, err = r.copyPython(ctx, source); !errors.As(err, new(*RefusedError)) {
			return layer, err
		}
	}
	refusal, _ := errors.AsType[*RefusedError](err)
	return layer, &RefusedError{Cause: "the image has no python3 for the sandbox's init, and there is none to lend it: " + refusal.Cause, Fix: refusal.Fix}
}

// copyPython has a Python pack itself, in a sandbox of its own, unless it has done so before.
func (r *Runner) copyPython(ctx context.Context, source Policy) (spec.Layer, error) {
	_, img, err := r.findEngine(ctx, source)
	if err != nil {
		return spec.Layer{}, err
	}
	// The folder's name stands for its content, since any copy of one Python is as good as another.
	digest := fmt.Sprintf("%x", sha256.Sum256([]byte(runtime.GOARCH+img.ID+guest.Lender())))
	folder, err := filepath.Abs(filepath.Join(r.config.Home, "python", digest[:24]))
	layer := spec.Layer{Path: guest.LentPath, Source: folder, Digest: digest}
	if err != nil || exists(folder) {
		return layer, err
	}

	var archive bytes.Buffer
	result, err := r.Run(ctx, Request{Code: guest.Lender(), Policy: source, Stdout: &archive, Cold: true})
	if err != nil {
		return layer, err
	} else if result.Status != StatusOK {
		complaint, _ := Cut(result.Stderr, 300)
		return layer, errors.Join(ctx.Err(), &RefusedError{
			Cause: fmt.Sprintf("the python3 of %s could not be copied (%s: %s)", img.Name, result.Status, complaint), Fix: "use an image that has python3",
		})
	}
	err = untar.MakeWhole(folder, func(part string) error {
		_, err := untar.Extract(part, &archive, lentLimits)
		return err
	})
	if err != nil {
		return layer, fmt.Errorf("store a copy of Python: %w", err)
	}
	return layer, nil
}
