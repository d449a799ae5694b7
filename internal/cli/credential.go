package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/glovebox/glovebox/internal/record/credential"
	"github.com/glovebox/glovebox/internal/server"
	"github.com/glovebox/glovebox/internal/service/runs"
)

func credentialCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{Use: "credential", Short: "Store the secrets that workflows send, each bound to its hosts"}
	cmd.AddCommand(credentialSetCommand(a), credentialListCommand(a), &cobra.Command{
		Use: "remove NAME", Short: "Delete a credential", Args: exactly(1),
		RunE: withServices(a, func(ctx context.Context, s *server.Services, args []string) error {
			return s.Credentials.Remove(ctx, runs.Local("cli"), args[0])
		}),
	})
	return cmd
}

func credentialSetCommand(a *app) *cobra.Command {
	var hosts []string
	cmd := &cobra.Command{
		Use: "set NAME --host HOST", Short: "Encrypt and store the value on standard input",
		Example: "  glovebox credential set Payments --host api.example.com < key.txt",
		RunE: withServices(a, func(ctx context.Context, s *server.Services, args []string) error {
			if len(args) != 1 || strings.Contains(args[0], "=") { // repeating it could print a secret
				return errors.New("give one name; the value goes on standard input, where no process list shows it")
			}
			name := args[0]
			bound, err := credential.Check(name, hosts)
			if err != nil {
				return err
			}
			value, err := readSecret()
			if err != nil {
				return fmt.Errorf("read the value of %s: %w", name, err)
			}
			if err := s.Credentials.Set(ctx, runs.Local("cli"), name, bound, string(value)); err != nil {
				return err
			}
			note("stored; a workflow can send $credentials.%s to %s", name, strings.Join(bound, ", "))
			return nil
		}),
	}
	cmd.Flags().StringSliceVar(&hosts, "host", nil, "an exact `HOST[:PORT]` that it may be sent to; repeat for more")
	return cmd
}

// readSecret does not echo on a terminal, and leaves that as it was after Ctrl-C.
func readSecret() ([]byte, error) {
	if !isTerminal(os.Stdin) {
		return readFile("-", 2*credential.MaxValue)
	}
	fd := int(os.Stdin.Fd())
	state, err := term.MakeRaw(fd)
	if err != nil {
		return nil, err
	}
	defer term.Restore(fd, state) //nolint:errcheck // the terminal has gone
	value, err := term.NewTerminal(struct {
		io.Reader
		io.Writer
	}{os.Stdin, os.Stderr}, "").ReadPassword("Value (not shown): ")
	return []byte(value), err
}

func credentialListCommand(a *app) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use: "list", Short: "List the names and hosts, never the values", Args: cobra.NoArgs,
		RunE: withServices(a, func(ctx context.Context, s *server.Services, _ []string) error {
			all, err := s.Store.Credentials(ctx)
			switch {
			case err != nil:
				return err
			case asJSON:
				return printJSON(all)
			case len(all) == 0:
				note("there are no credentials; `glovebox credential set NAME --host HOST` stores one")
				return nil
			}
			rows := [][]string{{"NAME", "HOSTS", "SET"}}
			for _, c := range all {
				rows = append(rows, []string{c.Name, strings.Join(c.Hosts, ", "), when(c.UpdatedAt)})
			}
			return printTable(rows)
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print them as one JSON array")
	return cmd
}
