package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/glovebox/glovebox/internal/automation/flow"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/server"
	"github.com/glovebox/glovebox/internal/service/runs"
)

func flowAddCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "add FILE",
		Short: "Save a workflow, or its next version, for HTTP, cron and execute nodes to start",
		Args:  exactly(1),
	}
	name := cmd.Flags().String("name", "", "the `name` to save it under (default: the one in the file, or else the file's)")
	profile := cmd.Flags().String("profile", "", "the `name` of the profile that it runs under (default: that of its latest version)")
	asJSON := cmd.Flags().Bool("json", false, "print one JSON document")
	cmd.RunE = withServices(a, func(ctx context.Context, s *server.Services, args []string) error {
		w, ownName, err := loadFlow(args[0])
		if err != nil {
			return err
		}
		saved, before, err := s.Flows.Add(ctx, runs.Local("cli"), flow.Addition{Name: cmp.Or(*name, ownName), Workflow: w, Profile: *profile})
		if err != nil {
			return err
		}
		under, _ := s.Config.Profile(saved.Profile) // Add has just found it
		if before.Version > 0 && before.Profile != saved.Profile {
			note("its profile has changed from %s to %s", before.Profile, saved.Profile)
		} else if before.Version > 0 && *profile == "" {
			note("it keeps the profile %s", saved.Profile)
		}
		for _, f := range w.CheckIn(ctx, s.Flows.Setup(runs.Local("cli"), under)).Findings {
			note("%s", findingLine(f))
		}
		listing, err := s.Flows.Listing(ctx, saved)
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(listing)
		}
		fmt.Println("saved", flowTitle(saved.Name, saved.Version))
		if !listing.NextTick.IsZero() {
			note("its next tick is at %s, if `glovebox serve` is running then", when(listing.NextTick))
		}
		return nil
	})
	return cmd
}

func flowExportCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{Use: "export NAME", Short: "Print a saved workflow's file, as it was saved", Args: exactly(1)}
	version := cmd.Flags().Uint16("version", 0, "print version `N` (default: the latest)")
	cmd.RunE = withServices(a, func(ctx context.Context, s *server.Services, args []string) error {
		_, w, err := s.Flows.Saved(ctx, args[0], int(*version))
		if err != nil {
			return err
		}
		out, done := shield(os.Stdout)
		defer done()
		_, err = out.Write(w.Source())
		return err
	})
	return cmd
}

func flowVersionsCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{Use: "versions NAME", Short: "List a saved workflow's versions, newest first", Args: exactly(1)}
	asJSON := cmd.Flags().Bool("json", false, "print them as one JSON array")
	cmd.RunE = withServices(a, func(ctx context.Context, s *server.Services, args []string) error {
		versions, err := s.Flows.Versions(ctx, args[0])
		if err != nil {
			return err
		} else if *asJSON {
			return printJSON(versions)
		}
		rows := [][]string{{"VERSION", "PROFILE", "SAVED", "BY"}}
		for _, v := range versions {
			rows = append(rows, []string{strconv.Itoa(v.Version), v.Profile, when(v.CreatedAt), v.CreatedBy})
		}
		return printTable(rows)
	})
	return cmd
}

func flowRemoveCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "remove NAME",
		Short: "Forget a saved workflow and stop its schedule; open runs go on",
		Args:  exactly(1),
		RunE: withServices(a, func(ctx context.Context, s *server.Services, args []string) error {
			return s.Flows.Remove(ctx, runs.Local("cli"), args[0])
		}),
	}
}

func flowListCommand(a *app) *cobra.Command {
	var filter store.FlowRunFilter
	cmd := &cobra.Command{Use: "list", Short: "List saved workflows and the latest runs", Args: cobra.NoArgs}
	cmd.Flags().StringVar(&filter.Flow, "flow", "", "only the runs of the workflow with this `name`")
	cmd.Flags().StringVar(&filter.Status, "status", "", "only runs in this `state`, such as pending")
	limit := cmd.Flags().Uint16("limit", 20, "list at most `N` runs")
	asJSON := cmd.Flags().Bool("json", false, "print one JSON document")
	cmd.RunE = withServices(a, func(ctx context.Context, s *server.Services, _ []string) error {
		if err := catchUp(ctx, s); err != nil {
			return err
		}
		saved, err := s.Flows.Listings(ctx)
		if err != nil {
			return err
		}
		filter.Limit = int(*limit)
		latest, err := s.Flows.List(ctx, runs.Local("cli"), filter)
		switch {
		case err != nil:
			return err
		case *asJSON:
			return printJSON(map[string]any{"flows": saved, "runs": latest})
		case len(saved)+len(latest) == 0:
			note("nothing to list; start with `glovebox flow run FILE` or `glovebox flow add FILE`")
			return nil
		}
		return printFlows(saved, latest)
	})
	return cmd
}

func printFlows(saved []flow.Listing, latest []store.FlowRun) error {
	if len(saved) > 0 {
		rows := [][]string{{"WORKFLOW", "VERSION", "PROFILE", "NEXT TICK", "LAST LAPSE"}}
		for _, f := range saved {
			lapse := "-"
			if len(f.Lapses) > 0 {
				lapse = fmt.Sprintf("%s %d, up to %s", f.Lapses[0].Reason, f.Lapses[0].Ticks, when(f.Lapses[0].Last))
			}
			rows = append(rows, []string{f.Name, strconv.Itoa(f.Version), f.Profile, when(f.NextTick), lapse})
		}
		if err := printTable(rows); err != nil || len(latest) == 0 {
			return err
		}
		fmt.Println()
	}
	rows := [][]string{{"RUN", "STATUS", "STARTED", "WORKFLOW", "BY"}}
	for _, r := range latest {
		rows = append(rows, []string{r.ID, r.Status, when(r.CreatedAt), flowTitle(r.Flow, r.Version), r.Caller})
	}
	return printTable(rows)
}
