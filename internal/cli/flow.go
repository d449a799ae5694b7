package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/glovebox/glovebox/internal/automation/flow"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/server"
	"github.com/glovebox/glovebox/internal/service/runs"
)

// exitFlowFailed is the status after a bad file, a failed run or a refusal.
const exitFlowFailed = 1

func flowCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{Use: "flow", Short: "Run, check and save workflows"}
	cmd.AddCommand(flowRunCommand(a), flowCheckCommand(a), flowShowCommand(a), flowAddCommand(a),
		flowListCommand(a), flowVersionsCommand(a), flowExportCommand(a), flowResumeCommand(a), flowCancelCommand(a), flowRemoveCommand(a))
	return cmd
}

// loadFlow returns a file's workflow, and its name: its own, or else the file's.
func loadFlow(path string) (w *flow.Workflow, name string, err error) {
	source, err := readFile(path, flow.MaxFileSize)
	if err != nil {
		return nil, "", err
	}
	if w, err = flow.Load(source); err != nil {
		return nil, "", fmt.Errorf("%s: %w", path, err)
	}
	return w, flow.Name(cmp.Or(w.Name, strings.TrimSuffix(filepath.Base(path), filepath.Ext(path)))), nil
}

func flowRunCommand(a *app) *cobra.Command {
	var (
		policy policyFlags
		input  string
		asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "run FILE",
		Short: "Run a workflow file, or a saved workflow",
		Long: `Run a workflow file, or the saved workflow of that name, and print its outputs.
Exits 0 on success, 1 on an error or a refusal, and 3 when it waits for a person.`,
		Example: `  glovebox flow run refunds.json --allow 127.0.0.1:8099 --input '{"text": "hello"}'`,
		Args:    func(cmd *cobra.Command, args []string) error { return failFlow(exactly(1)(cmd, args), asJSON) },
	}
	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error { return failFlow(explainFlag(cmd, err), asJSON) })
	cmd.Flags().SortFlags = false
	cmd.Flags().StringVar(&input, "input", "", "the run's input: `JSON`, @FILE, or - for standard input")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the run and its trace as one JSON document")
	policy.register(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		id, err := startFlow(cmd.Context(), a, &policy, args[0], input)
		if err != nil {
			return failFlow(err, asJSON)
		}
		defer a.opened.PruneIfDue(cmd.Context())
		return followFlow(cmd.Context(), a.opened, id, asJSON)
	}
	return cmd
}

// failFlow reports what kept a run from starting, if anything did, as a failed run.
func failFlow(err error, asJSON bool) error {
	if err == nil {
		return nil
	}
	note("%s", inFlagWords(err))
	if asJSON {
		_ = printJSON(map[string]any{ // the exit status says the same
			"id": "", "status": flow.StatusError, "outputs": map[string]string{"error": err.Error()}, "nodes": []any{}, "warnings": []any{},
		})
	}
	return exitCode(exitFlowFailed)
}

func startFlow(ctx context.Context, a *app, flags *policyFlags, path, input string) (id string, err error) {
	req := flow.Request{Body: []byte(input), NoCache: flags.noCache}
	if name, isFile := strings.CutPrefix(input, "@"); isFile || input == "-" {
		if req.Body, err = readFile(name, flow.MaxInput); err != nil {
			return "", fmt.Errorf("--input: %w", err)
		}
	}
	if req.Workflow, req.Name, err = loadFlow(path); errors.Is(err, fs.ErrNotExist) {
		if saved, lookup := savedFlow(ctx, a, path); lookup == nil {
			req.Name, err = saved.Name, nil
			if !flags.set.Changed("profile") {
				flags.profile = saved.Profile
			}
		}
	}
	if err != nil {
		return "", err
	}
	profile, err := flags.resolveForAll(a)
	if err != nil {
		return "", err
	}
	s, err := a.services(ctx)
	if err != nil {
		return "", err
	}
	plain, err := s.Config.Profile(profile.Name)
	if err != nil {
		return "", err
	}
	// A run with no policy of its own follows its profile, even if that is tightened while the run waits.
	if req.Profile = profile.Name; plain.Policy.Digest() != profile.Policy.Digest() {
		req.Override = s.Operator.Override(profile.Policy)
	}
	return s.Flows.Start(ctx, runs.Local("cli"), req)
}

// savedFlow opens the store for itself, since the flags have yet to change the configuration.
func savedFlow(ctx context.Context, a *app, name string) (store.Flow, error) {
	lookup := &app{configPath: a.configPath, database: a.database}
	defer lookup.close()
	s, err := lookup.services(ctx)
	if err != nil {
		return store.Flow{}, err
	}
	saved, _, err := s.Flows.Saved(ctx, name, 0)
	return saved, err
}

// followFlow takes a run as far as it goes, asking at the terminal if there is one.
func followFlow(ctx context.Context, s *server.Services, id string, asJSON bool) error {
	policy, _ := s.Flows.Policy(ctx, id) // following the run says what is wrong with it
	defer attendRequests(ctx, s, policy, true)()
	for {
		if err := s.Flows.Follow(ctx, id); ctx.Err() != nil {
			return interruptFlow(context.WithoutCancel(ctx), s, id)
		} else if err != nil {
			return fmt.Errorf("%w; `glovebox flow resume %s` goes on from the last checkpoint", err, id)
		}
		result, err := s.Flows.Get(ctx, runs.Local("cli"), id)
		if err != nil {
			return err
		}
		if result.Status != flow.StatusPending || len(result.Approvals) == 0 || asJSON && !isTerminal(os.Stdout) {
			return reportFlow(result, asJSON)
		}
		if decided, err := promptApproval(ctx, s, result.Approvals[0]); err != nil || !decided {
			return cmp.Or(err, reportFlow(result, asJSON))
		}
	}
}

// interruptFlow cancels a run that the user stopped in mid-step: a server would
// otherwise take it for abandoned, and finish it. One that was waiting waits on.
func interruptFlow(ctx context.Context, s *server.Services, id string) error {
	head, err := s.Flows.Head(ctx, runs.Local("cli"), id)
	switch {
	case err != nil:
		return err
	case head.Owner == s.Store.Owner():
		note("canceling %s", id)
		return cmp.Or[error](s.Flows.Cancel(ctx, runs.Local("cli"), id), exitCode(exitInterrupted))
	case head.EndedAt.IsZero():
		note("%s is still %s; a server or `glovebox flow resume` takes it on, and `glovebox flow cancel` ends it", id, head.Status)
	}
	return exitCode(exitInterrupted)
}

func flowResumeCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "resume ID",
		Short: "Go on with a run whose process has ended, as a server would",
		Args:  exactly(1),
	}
	asJSON := cmd.Flags().Bool("json", false, "print the run and its trace as one JSON document")
	cmd.RunE = withServices(a, func(ctx context.Context, s *server.Services, args []string) error {
		if _, err := s.Flows.Head(ctx, runs.Local("cli"), args[0]); err != nil {
			return err
		}
		return followFlow(ctx, s, args[0], *asJSON)
	})
	return cmd
}

func flowCancelCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "cancel ID",
		Short: "End a run, and withdraw its approvals",
		Args:  exactly(1),
		RunE: withServices(a, func(ctx context.Context, s *server.Services, args []string) error {
			if err := s.Flows.Cancel(ctx, runs.Local("cli"), args[0]); err != nil {
				return err
			}
			result, err := s.Flows.Get(ctx, runs.Local("cli"), args[0])
			if err != nil {
				return err
			}
			for _, warning := range result.Warnings { // among them, what had been sent
				note("warning: %s", warning)
			}
			return nil
		}),
	}
}
