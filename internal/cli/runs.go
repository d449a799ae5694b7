package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/glovebox/glovebox/internal/config"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/server"
	"github.com/glovebox/glovebox/internal/service/runs"
)

func runsCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{Use: "runs", Short: "List, show, compare and replay recorded runs"}
	cmd.AddCommand(runsListCommand(a), runsShowCommand(a), runsDiffCommand(a), runsReplayCommand(a), &cobra.Command{
		Use: "cancel ID", Short: "Cancel a run, whichever process has it", Args: exactly(1),
		RunE: withServices(a, func(ctx context.Context, s *server.Services, args []string) error {
			return s.Runs.Cancel(ctx, runs.Local("cli"), args[0])
		}),
	}, &cobra.Command{
		Use: "erase ID", Short: "Delete all that a run was given and gave; who ran it and how it ended stay", Args: exactly(1),
		RunE: withRuns(a, func(ctx context.Context, s *server.Services, found []*store.Run) error {
			return s.Runs.Erase(ctx, runs.Local("cli"), found[0].ID)
		}),
	}, runsPruneCommand(a))
	return cmd
}

func runsPruneCommand(a *app) *cobra.Command {
	var size config.Size
	var age time.Duration
	cmd := &cobra.Command{Use: "prune", Short: "Apply the retention settings now, even on a full disk", Args: cobra.NoArgs}
	cmd.RunE = withServices(a, func(ctx context.Context, s *server.Services, _ []string) error {
		if age < 0 {
			return errors.New("--max-age cannot be negative")
		}
		settings := &s.Config.Record
		settings.MaxSize, settings.MaxAge.Duration = cmp.Or(size, settings.MaxSize), cmp.Or(age, settings.MaxAge.Duration)
		n, err := s.Prune(ctx)
		fmt.Printf("deleted %d runs\n", n)
		return err
	})
	cmd.Flags().Var(&size, "max-size", "this once, keep at most this `size` in place of record.max_size")
	cmd.Flags().DurationVar(&age, "max-age", 0, "this once, keep at most this `time` in place of record.max_age")
	return cmd
}

// withRuns is withServices for a command whose arguments are runs.
func withRuns(a *app, run func(ctx context.Context, s *server.Services, found []*store.Run) error) func(*cobra.Command, []string) error {
	return withServices(a, func(ctx context.Context, s *server.Services, ids []string) error {
		// With no server, nobody else notices that a run's process has died.
		if err := s.Runs.Recover(ctx); err != nil {
			note("%v", err) // a full disk should not keep anyone from reading
		}
		var found []*store.Run
		for _, id := range ids {
			one, err := s.Runs.Get(ctx, runs.Local("cli"), id)
			if err != nil {
				return fmt.Errorf("%w; `glovebox runs list` shows what is kept", err)
			}
			found = append(found, one)
		}
		return run(ctx, s, found)
	})
}

func runsListCommand(a *app) *cobra.Command {
	var filter store.RunFilter
	var since time.Duration
	var search string
	var asJSON bool
	cmd := &cobra.Command{
		Use: "list", Short: "List runs, newest first", Args: cobra.NoArgs,
		RunE: withRuns(a, func(ctx context.Context, s *server.Services, _ []*store.Run) error {
			if since > 0 {
				filter.Since = time.Now().Add(-since)
			}
			page, next, err := s.Runs.Search(ctx, runs.Local("cli"), filter, search)
			if err != nil {
				return err
			}
			if next != "" {
				defer note("there are more; see them with --before %s, or raise --limit", next)
			}
			if asJSON {
				return printJSON(page)
			}
			rows := [][]string{{"ID", "CREATED", "STATUS", "CALLER", "ENTRANCE", "PROFILE", "TIME", "CODE"}}
			for _, r := range page {
				rows = append(rows, []string{r.ID, when(r.CreatedAt), string(r.Status), r.Caller.Name, r.Caller.Entrance,
					r.Profile, fmt.Sprintf("%d ms", r.Usage.WallMS), cmp.Or(r.Name, r.Language)})
			}
			return printTable(rows)
		}),
	}
	flags := cmd.Flags()
	flags.StringVar(&filter.Status, "status", "", "only runs with this `status`")
	flags.StringVar(&filter.CallerID, "caller", "", "only runs of the token with this `name`, or local")
	flags.StringVar(&filter.Entrance, "entrance", "", "only runs that came by this `entrance`, such as cli, http or mcp")
	flags.StringVar(&filter.Profile, "profile", "", "only runs under this `profile`")
	flags.StringVar(&filter.Parent, "parent", "", "only runs of the workflow run, kept sandbox or replayed run with this `ID`")
	flags.StringVar(&search, "search", "", "only runs with this `text` in their code, input, output or file names")
	flags.DurationVar(&since, "since", 0, "only runs of this last `duration`, such as 24h")
	flags.StringVar(&filter.Before, "before", "", "only runs older than this `ID`")
	flags.IntVar(&filter.Limit, "limit", 50, "list at most `N` runs")
	flags.BoolVar(&asJSON, "json", false, "print them as one JSON array")
	return cmd
}

func runsReplayCommand(a *app) *cobra.Command {
	var f runFlags
	cmd := &cobra.Command{
		Use: "replay ID", Short: "Run a run again, with the same inputs, policy and package versions", Args: exactly(1),
		RunE: withRuns(a, func(ctx context.Context, s *server.Services, found []*store.Run) error {
			was := found[0]
			req, err := s.Operator.Replay(ctx, was, os.Getenv)
			if err != nil {
				return fmt.Errorf("replay %s: %w", was.ID, err)
			}
			if store.IsID("sbx", was.Parent) {
				note("it ran in the kept sandbox %s; the replay has a fresh one, without the files and processes of that", was.Parent)
			}
			defer attendRequests(ctx, s, was.Request.Policy, true)()
			return f.execute(ctx, s, req, func(run *store.Run) {
				if image := was.Sandbox.Image; image != "" && run.Sandbox.Image != image {
					note("the image is now %s, and was %s", run.Sandbox.Image, image)
				}
				if run.Request.Terminal != nil && was.Request.Stdin != nil {
					note("what was typed arrived all at once, so the command may have taken it otherwise")
				}
				if !f.json {
					note("compare them with: glovebox runs diff %s %s", was.ID, run.ID)
				}
			})
		}),
	}
	cmd.PreRunE = func(*cobra.Command, []string) error {
		cfg, err := a.config()
		if err != nil || f.indexURL == "" {
			return err
		}
		return cfg.UseIndex(f.indexURL)
	}
	cmd.Flags().StringVar(&f.indexURL, "index-url", "", "the package index's `URL`, if the run did not use the configured one")
	cmd.Flags().StringVar(&f.out, "out", "", "save output files and figures in this `folder`")
	cmd.Flags().BoolVar(&f.json, "json", false, "print the result as one JSON document")
	return cmd
}
