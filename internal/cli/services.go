package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/glovebox/glovebox/internal/server"
)

// services returns the services, opened on first use and closed when the
// command ends. Change the configuration, as policyFlags does, before this.
func (a *app) services(ctx context.Context) (*server.Services, error) {
	return a.open(ctx, server.Options{})
}

// open is services for a command that has options of its own.
func (a *app) open(ctx context.Context, o server.Options) (*server.Services, error) {
	if a.opened != nil {
		return a.opened, nil
	}
	cfg, err := a.config()
	if err != nil {
		return nil, err
	}
	o.Database, o.Progress, o.Note = a.database, progress(), note
	if a.opened, err = server.Open(ctx, cfg, o); err != nil {
		return nil, err
	}
	refuseSuspend(a.opened.Admission.Running)
	if !o.NoRecord {
		if err := a.opened.Changes.Recover(ctx); err != nil {
			note("%v", err) // the command may have nothing to do with that project
		}
	}
	return a.opened, nil
}

func (a *app) close() {
	if a.opened != nil {
		a.opened.Close()
	}
}

// withServices makes a command's RunE of a function that needs the services.
func withServices(a *app, run func(ctx context.Context, s *server.Services, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		s, err := a.services(cmd.Context())
		if err != nil {
			return err
		}
		return run(cmd.Context(), s, args)
	}
}
