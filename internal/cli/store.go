package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/server"
	"github.com/glovebox/glovebox/internal/service/runs"
)

func storeCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{Use: "store", Short: "Back the store up, restore it, or move it to PostgreSQL"}
	var resume bool
	restoring := &cobra.Command{
		Use: "restore FILE", Short: "Verify a backup, and copy it into an empty store", Args: exactly(1),
		Long: `Verify a backup, and copy it into an empty store. Runs and workflow runs that were
open in the backup are canceled, since they may have been carried out after it.`,
		RunE: withServices(a, func(ctx context.Context, s *server.Services, args []string) error {
			if err := restore(ctx, s, args[0], resume); err != nil {
				return fmt.Errorf("restore %s: %w", args[0], err)
			}
			return nil
		}),
	}
	restoring.Flags().BoolVar(&resume, "resume", false, "keep open work; only if nothing has run since the backup")
	cmd.AddCommand(restoring, &cobra.Command{
		Use: "backup FILE", Short: "Copy the store and the sandboxes' files to a new file, while servers run", Args: exactly(1),
		RunE: withServices(a, func(ctx context.Context, s *server.Services, args []string) error {
			if err := s.BackUp(ctx, args[0]); err != nil {
				return fmt.Errorf("back up to %s: %w", args[0], err)
			}
			fmt.Println("backed up; audit.key and credential.key are not in the file, so keep them too")
			return nil
		}),
	}, &cobra.Command{
		Use: "move [URL]", Short: "Move the SQLite store to an empty PostgreSQL database", Args: cobra.MaximumNArgs(1),
		Long: "Move the SQLite store to an empty PostgreSQL database: the one at URL, or else the configured one.",
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				a.database = args[0]
			}
			if err := move(cmd.Context(), a); err != nil {
				return fmt.Errorf("move the store: %w", err)
			}
			fmt.Println("moved; set [record] database or GLOVEBOX_DATABASE, and give each server audit.key and credential.key")
			return nil
		},
	})
	return cmd
}

func move(ctx context.Context, a *app) error {
	cfg, err := a.config()
	if err != nil {
		return err
	}
	if a.database+cfg.Record.DatabaseURL() == "" {
		return errors.New("name the database, as in `glovebox store move postgres://HOST/NAME`")
	}
	if _, err := os.Stat(filepath.Join(cfg.Home, store.FileName)); err != nil {
		return fmt.Errorf("%w; set GLOVEBOX_HOME to the folder that has it", err)
	}
	from, err := store.Open(ctx, store.Options{Home: cfg.Home})
	if err != nil {
		return err
	}
	defer from.Close()
	s, err := a.services(ctx)
	if err != nil {
		return err
	}
	return from.MoveTo(ctx, s.Store, runs.Local("cli").String())
}

func restore(ctx context.Context, s *server.Services, file string, resume bool) error {
	n, err := s.Restore(ctx, file, resume)
	if err == nil {
		fmt.Printf("restored %d entries and %d runs; canceled %d that were open\n", n.Entries, n.Runs, n.Canceled)
	}
	return err
}
