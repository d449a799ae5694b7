package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/glovebox/glovebox/internal/record/spool"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/server"
	"github.com/glovebox/glovebox/internal/service/runs"
	"github.com/glovebox/glovebox/sandbox"
)

const exitInterrupted = 130

var errNoCode = errors.New("nothing to run: give a file, -c CODE, or - for standard input")

type runFlags struct {
	policyFlags
	code, language, params, out string
	files, env                  []string
	json, noRecord              bool
}

func runCommand(a *app) *cobra.Command {
	var f runFlags
	cmd := &cobra.Command{
		Use:   "run [FILE | - | -c CODE]",
		Short: "Run code in a throwaway sandbox",
		Long: `Run code in a throwaway sandbox. It starts in /workspace, which holds the input
files; new and changed files there are its outputs.

The exit status is the program's own, 124 after a timeout, 137 when out of
memory, and 125 when Glovebox refused or failed.`,
		Example: `  glovebox run -c 'print(6*7)'
  glovebox run report.py --file orders.csv --out results`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 1 {
				return fmt.Errorf("the code takes no arguments, such as %q; give it --file, --env or --params", args[1])
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			return f.run(cmd.Context(), a, func(req *runs.Request) error { return f.readCode(req, args) })
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVarP(&f.code, "code", "c", "", "the `code` itself")
	flags.StringVar(&f.language, "lang", "", "the `language`: python, node, typescript, bash or sh (default: by the file's name, else python)")
	flags.StringVar(&f.params, "params", "", "call main(params) with this `JSON` object, and print what it returns")
	f.registerShared(cmd)
	return cmd
}

// registerShared adds the flags that run and exec both have.
func (f *runFlags) registerShared(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringArrayVar(&f.files, "file", nil, "put the file or folder at `path` into the workspace")
	flags.StringVar(&f.out, "out", "", "save output files and figures in this `folder`")
	flags.StringArrayVar(&f.env, "env", nil, "set `NAME=VALUE` for the code")
	flags.BoolVar(&f.json, "json", false, "print the result as one JSON document")
	flags.BoolVar(&f.noRecord, "no-record", false, "keep no record of this run")
	f.register(cmd)
}

// run does what the flags ask for. Choose puts the code or the command into the request.
func (f *runFlags) run(ctx context.Context, a *app, choose func(*runs.Request) error) error {
	profile, err := f.resolve(a)
	if err != nil {
		return err
	}
	files := spool.New(a.loaded.Home)
	defer files.Close()
	req, err := f.request(ctx, choose, profile.Policy, files)
	if err != nil {
		return err
	}
	s, err := a.open(ctx, server.Options{Mode: server.SingleRun, NoRecord: f.noRecord})
	if err != nil {
		return err
	}
	req.Profile, req.Override = profile.Name, s.Operator.Override(profile.Policy)
	defer attendRequests(ctx, s, profile.Policy, true)()
	if f.project.dir != "" {
		return f.executeOnProject(ctx, s, req, profile.Policy)
	}
	return f.execute(ctx, s, req, func(*store.Run) { s.PruneIfDue(ctx) })
}

// execute does a run, prints it, and then calls after if there was a result.
func (f *runFlags) execute(ctx context.Context, s *server.Services, req runs.Request, after func(*store.Run)) (err error) {
	var out *os.Root
	if f.out != "" {
		if out, err = openOut(f.out); err != nil {
			return err
		}
		defer out.Close()
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	endStreams := func() error { return nil }
	switch {
	case f.json:
	case req.Argv != nil && req.Stdin == io.Reader(os.Stdin) && hasTerminal():
		endStreams = lendTerminal(&req, cancel)
	default:
		endStreams = streamLive(&req, cancel)
	}
	endKeyboard := func() {}
	if s.Requests != nil && s.Requests.Attend != nil || f.project.dir != "" {
		endKeyboard = ownKeyboard(&req)
	}
	run, err := s.Runs.Run(ctx, runs.Local("cli"), req)
	endKeyboard()
	err = cmp.Or(endStreams(), err)
	if err == nil && run.Status == sandbox.StatusPending {
		if req.Terminal != nil || req.Stdin != nil && hasPipedInput() {
			note("a run that waits for approval gets no standard input and no terminal, since nobody could review them; pass data with --file")
		}
		run, err = awaitApproval(ctx, s, run, !f.json)
	}
	if err != nil {
		return err
	}
	defer after(run)
	return f.report(run, out)
}

func (f *runFlags) request(ctx context.Context, choose func(*runs.Request) error, policy sandbox.Policy, files *spool.Spool) (req runs.Request, err error) {
	// Reading a terminal or a pipe heeds no context, and nothing needs cleaning up yet.
	defer context.AfterFunc(ctx, func() { os.Exit(exitInterrupted) })()
	req = runs.Request{NoCache: f.noCache, Outputs: files}
	if !inBackground() {
		req.Stdin = os.Stdin
	}
	if err := choose(&req); err != nil {
		return req, err
	}
	if req.Env, err = parseEnv(f.env); err != nil {
		return req, err
	}
	if req.Requirements, err = f.requirements(); err != nil {
		return req, err
	}
	if req.Files, err = readInputs(files, f.files, policy.Limits.Input); err != nil {
		return req, err
	}
	// The script may be among the files of a folder.
	req.Files = slices.DeleteFunc(req.Files, func(file sandbox.File) bool {
		return file.Path == req.Name && file.SHA256 == store.Digest([]byte(req.Code))
	})
	_, err = req.Under(policy) // so that a bad request does not cost the opening of the store
	return req, err
}

func (f *runFlags) readCode(req *runs.Request, args []string) (err error) {
	req.Code, req.Language = f.code, f.language
	switch inline := f.set.Changed("code"); {
	case inline && len(args) > 0:
		err = errors.New("give a file or -c, not both; input files go in --file")
	case inline:
	case len(args) == 0 && isTerminal(os.Stdin):
		err = errNoCode
	case len(args) == 0 || args[0] == "-":
		req.Stdin = nil
		if err = readSource(req, "-"); err == nil && len(args) == 0 && req.Code == "" {
			err = errNoCode
		}
	default:
		err = readSource(req, args[0])
	}
	if f.set.Changed("params") {
		req.Params = []byte(strings.TrimPrefix(f.params, "\uFEFF"))
	}
	return err
}

// streamLive sends the code's output straight to ours, and cancels the run when nobody reads it any more.
func streamLive(req *runs.Request, cancel func()) (end func() error) {
	stdout, endStdout := shield(os.Stdout)
	stderr, endStderr := shield(os.Stderr)
	req.Stdout, req.Stderr = &cancelOnError{stdout, cancel}, stderr
	if req.Argv != nil && sameFile(os.Stdout, os.Stderr) { // one writer keeps the two in order
		req.Stderr = req.Stdout
	}
	if isTerminal(os.Stdout) { // a pipe gets what the code printed, and no more
		req.OnDisplay = func(display sandbox.Display) {
			if display["image/png"] == "" {
				fmt.Fprintln(stdout, display["text/plain"])
			}
		}
	}
	return func() error { endStdout(); endStderr(); return nil }
}

// hasPipedInput reports whether standard input is a pipe or a file, as opposed to a terminal or nothing.
func hasPipedInput() bool {
	info, err := os.Stdin.Stat()
	return err == nil && (info.Mode().IsRegular() || info.Mode()&os.ModeNamedPipe != 0)
}

type cancelOnError struct {
	io.Writer
	cancel func()
}

func (w *cancelOnError) Write(p []byte) (int, error) {
	n, err := w.Writer.Write(p)
	if err != nil {
		w.cancel()
	}
	return n, err
}

func (f *runFlags) report(run *store.Run, out *os.Root) (err error) {
	result := &run.Result
	switch {
	case f.json:
		err = printJSON(run.Answer())
	case result.Value != nil:
		err = printJSON(result.Value)
	}
	files := outputs(result)
	if out != nil {
		err = errors.Join(err, save(out, files))
	}
	if !f.json {
		explain(result, run.Request.Policy.Limits)
		if len(files) > 0 && out == nil {
			note("%s not saved; keep outputs with --out DIR", listed(files))
		} else if len(files) > 0 && err == nil && isTerminal(os.Stderr) {
			note("%s saved in %s", listed(files), f.out)
		}
	}
	if err != nil {
		return err
	}
	if run.Status == sandbox.StatusPending {
		return exitCode(exitPending)
	}
	return exitCode(result.ExitCode)
}

func listed(files []sandbox.File) string {
	if len(files) == 1 {
		return files[0].Path
	}
	return fmt.Sprintf("%s and %d more", files[0].Path, len(files)-1)
}
