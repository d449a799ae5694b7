package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"github.com/spf13/cobra"

	"github.com/glovebox/glovebox/internal/server"
	"github.com/glovebox/glovebox/internal/server/mcp"
	"github.com/glovebox/glovebox/internal/service/changes"
	"github.com/glovebox/glovebox/internal/service/runs"
	"github.com/glovebox/glovebox/sandbox"
)

func mcpCommand(a *app) *cobra.Command {
	var flags policyFlags
	var read []string
	var out string
	cmd := &cobra.Command{
		Use:   "mcp",
		Short: "Serve the Model Context Protocol on standard input and output",
		Long: `Serve the Model Context Protocol on standard input and output, for a host such
as an editor or a chat program to start. It needs no server. The model sees none
of your files but those under --read, and writes none but under --out.

With --dir it works on a private view of that project instead, and submits its
changes for your review. What it has not submitted when the host quits is submitted then.`,
		Example: "  glovebox mcp --read ~/data --out ~/charts --with pandas --with matplotlib\n  glovebox mcp --dir ~/code/app --cache --allow @npm",
		Args:    cobra.NoArgs,
	}
	cmd.Flags().SortFlags = false
	cmd.Flags().StringArrayVar(&read, "read", nil, "let the model pass the files in this `folder` to its code")
	cmd.Flags().StringVar(&out, "out", "", "save output files and figures in this `folder`")
	flags.project.register(cmd)
	flags.register(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := flags.project.check(cmd); err != nil {
			return err
		}
		profile, err := flags.resolveForAll(a)
		if err != nil {
			return err
		}
		options := mcp.Options{NoCache: flags.noCache}
		if err := shareFolders(&options, read, out, a.loaded.Home); err != nil {
			return err
		}
		return serveMCP(cmd.Context(), a, options, profile, &flags.project)
	}
	return cmd
}

// shareFolders opens what --read and --out name, for as long as the process lasts.
func shareFolders(options *mcp.Options, read []string, out, home string) error {
	for _, name := range read {
		folder, err := os.OpenRoot(sharedPath(name, home))
		if err != nil {
			return fmt.Errorf("--read: %w", err)
		}
		options.Read = append(options.Read, folder)
	}
	if out == "" {
		return nil
	}
	folder, err := openOut(sharedPath(out, home))
	options.Save = func(result *sandbox.Result) (paths []string, _ error) {
		files := outputs(result)
		for _, file := range files {
			paths = append(paths, filepath.Join(folder.Name(), file.Path))
		}
		return paths, save(folder, files)
	}
	return err
}

// expandHome expands "~", since an MCP host starts its servers without a shell.
func expandHome(name string) string {
	if user, err := os.UserHomeDir(); err == nil && (name == "~" || len(name) > 1 && name[0] == '~' && os.IsPathSeparator(name[1])) {
		return user + name[1:]
	}
	return name
}

// sharedPath makes a path absolute.
func sharedPath(name, home string) string {
	if absolute, err := filepath.Abs(expandHome(name)); err == nil && name != "" {
		name = absolute
	}
	if below, err := filepath.Rel(name, home); err == nil && filepath.IsLocal(below) {
		note("%s holds Glovebox's own configuration, keys and record, which the model can now reach; name a narrower folder", name)
	}
	return name
}

func serveMCP(ctx context.Context, a *app, options mcp.Options, profile runs.Profile, project *projectFlags) error {
	s, err := a.open(ctx, server.Options{Mode: server.Stdio})
	if err != nil {
		return err
	}
	options.Runs, options.Sandboxes, options.Approvals, options.Log = s.Runs, s.Sandboxes, s.Approvals, s.Log
	options.Requests, options.Override = s.Requests, s.Operator.Override(profile.Policy)
	defer attendRequests(ctx, s, profile.Policy, false)()
	s.Sandboxes.RestartUnder(profile.Name, options.Override)
	if project.dir != "" {
		if profile.RequireApproval {
			return fmt.Errorf("--dir: profile %s holds each run for approval, so it can keep no sandbox; use another, since changes wait for approval in any case", profile.Name)
		} else if options.Project, err = project.open(ctx, s, runs.Local("mcp"), profile.Policy); err != nil {
			return err
		}
		defer closeWorkspace(options.Project)
		options.Override = s.Operator.OnProject(options.Override, options.Project.Project, options.Project.Disk)
		if err := (sandbox.Request{Policy: profile.Policy, Project: options.Project.Project, Disk: options.Project.Disk}).Validate(); err != nil {
			return err
		}
	}
	if isTerminal(os.Stdin) {
		note("waiting for MCP messages on standard input; an MCP host is meant to start this command")
	}
	ctx, cancel := context.WithCancel(ctx)
	var background sync.WaitGroup
	// The image and the packages arrive while the host shakes hands. A call that comes first waits for the same install.
	background.Go(func() {
		if options.NoCache {
			return
		}
		result, err := s.Runner.Prepare(ctx, sandbox.Request{Policy: profile.Policy})
		if err == nil {
			explain(result, profile.Policy.Limits)
		} else if ctx.Err() == nil {
			note("%v", err)
		}
	})
	background.Go(func() { s.PruneIfDue(ctx) })
	err = mcp.Serve(ctx, options, profile.Name, os.Stdin, os.Stdout)
	cancel()
	s.Runs.Drain(ctx, s.Sandboxes.StopPaused)
	s.Sandboxes.Close()
	background.Wait()
	if options.Project != nil {
		err = cmp.Or(err, submitRest(context.WithoutCancel(ctx), options.Project))
	}
	return err
}

// submitRest asks about what the model had not submitted when its host quit.
func submitRest(ctx context.Context, w *changes.Workspace) error {
	if w.Mode() == changes.Discard {
		return nil
	}
	done, err := w.Submit(ctx, changes.SubmitOptions{Ended: true, Ask: true, Context: map[string]any{"unsubmitted": "the MCP host quit, so the work may be unfinished"}})
	if err == nil && done.Approval != nil && done.Approval.Decision == nil {
		note("the changes wait for a person; see them with: glovebox approvals show %s", done.Approval.ID)
	}
	return err
}
