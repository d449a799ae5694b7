package e2b

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/glovebox/glovebox/internal/bytesize"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/service/runs"
	"github.com/glovebox/glovebox/internal/service/sandboxes"
	"github.com/glovebox/glovebox/sandbox"
)

// execute runs one cell. The answer begins before the cell's turn has come, since only then does the SDK start the cell's own timeout.
func (s *server) execute(w http.ResponseWriter, r *http.Request, lease *sandboxes.Lease) error {
	var in struct {
		Code, Language string
		Context        string            `json:"context_id"`
		Env            map[string]string `json:"env_vars"`
	}
	if err := readBody(r, &in); err != nil {
		return err
	} else if in.Context != "" && in.Language != "" {
		return refuse(http.StatusBadRequest, "give a context or a language, and not both")
	} else if in.Context == "" {
		language, err := languageOf(in.Language)
		if err == nil {
			in.Context, err = languageName(language), lease.AddNotebook(defaultContext(language))
		}
		if err != nil {
			return err
		}
	}

	// The installer has a network of its own, which the caller's options do not bind.
	caller, id := target(r.Context())
	record, err := s.Sandboxes.Get(r.Context(), caller, id)
	if err != nil {
		return err
	}
	own, _ := asOwn(caller, record)
	noInstall := own.settings.tightened()

	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	out := &cellStream{w: w, lost: cancel}
	defer out.close()
	run, err := lease.RunCell(ctx, in.Context, sandboxes.Cell{
		Request: runs.Request{Code: in.Code, Env: in.Env, NoInstall: noInstall, Stdout: out.text("stdout"), Stderr: out.text("stderr"),
			OnDisplay: func(d sandbox.Display) { out.send(resultEvent(d)) }},
		Accepted: out.begin,
		Begun:    func(number int) { out.send(cellEvent{"type": "number_of_executions", "execution_count": number}) },
	})
	var failure *sandbox.Exception
	invalid, _ := errors.AsType[*sandbox.RequestError](err)
	if noInstall && invalid != nil && invalid.Field == "requirements" {
		err = notOffered("%pip in a sandbox whose network is tightened", "allow the index's hosts, and use the command pip")
	}
	switch {
	case !out.begun:
		return err
	case lease.Kept.Err() != nil && (run == nil || run.Status == sandbox.StatusCanceled):
		// By a broken answer the SDKs tell that the sandbox was killed under the cell.
		panic(http.ErrAbortHandler)
	case errors.Is(err, context.Canceled):
		failure = canceledCell()
	case err != nil:
		_, message := s.explain(http.Header{}, err)
		failure = &sandbox.Exception{Type: "SandboxError", Message: message}
	default:
		for _, warning := range run.Warnings {
			if warning != sandbox.WarningAnyHost {
				_, _ = fmt.Fprintf(out.text("stderr"), "glovebox: %s\n", warning) // never fails
			}
		}
		failure = cellFailure(run)
	}
	if failure != nil {
		out.send(cellEvent{"type": "error", "name": failure.Type, "value": failure.Message,
			"traceback": cmp.Or(failure.Traceback, failure.Type+": "+failure.Message)})
	}
	out.send(cellEvent{"type": "end_of_execution"})
	return nil
}

func canceledCell() *sandbox.Exception {
	return &sandbox.Exception{Type: "Canceled", Message: "the cell was canceled, as it is when its context is restarted or removed"}
}

// cellFailure says why a cell did not end well, and names the setting if that was a limit.
func cellFailure(run *store.Run) *sandbox.Exception {
	limits := run.Request.Policy.Limits
	overLimit := func(kind, what, amount, setting string) *sandbox.Exception {
		return &sandbox.Exception{Type: kind, Message: fmt.Sprintf("%s of %s, which `%s` in the profile %q sets", what, amount, setting, run.Profile)}
	}
	switch {
	case run.Status == sandbox.StatusOK:
		return nil
	case run.Status == sandbox.StatusTimeout:
		return overLimit("TimeoutError", "the cell was interrupted at the time limit", limits.Timeout.String(), "timeout")
	case run.Status == sandbox.StatusOutOfMemory:
		return overLimit("MemoryError", "the cell was killed at the sandbox's memory limit", bytesize.Format(limits.Memory), "memory")
	case run.Status == sandbox.StatusCanceled:
		return canceledCell()
	case run.Status == sandbox.StatusInstallFailed && run.Install != nil:
		return &sandbox.Exception{Type: "InstallError", Message: "the packages could not be installed, so the cell did not run", Traceback: run.Install.Log}
	case run.Error != nil:
		return run.Error
	case run.Status != sandbox.StatusError:
		return &sandbox.Exception{Type: "SandboxError", Message: strings.Join(run.Warnings, "; ")}
	case run.Request.Language == sandbox.Python:
		return &sandbox.Exception{Type: "SystemExit", Message: strconv.Itoa(run.ExitCode)}
	}
	return &sandbox.Exception{Type: "ExitStatus", Message: strconv.Itoa(run.ExitCode)}
}
