package cli

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/glovebox/glovebox/internal/server"
	"github.com/glovebox/glovebox/internal/termsafe"
)

func configCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{Use: "config", Short: "Check the configuration"}
	cmd.AddCommand(&cobra.Command{
		Use:   "check",
		Short: "Say what a server would refuse, and what would make its runs fail",
		Long: `Say what a server would refuse to start with, and what would make its runs fail.
Run it with the server's environment, which has the secrets. It starts nothing
and opens no store. The exit status is 1 if there is a problem.`,
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			cfg, err := a.config()
			var problems []string
			if err != nil {
				problems = []string{err.Error()}
			} else {
				problems = server.CheckConfig(cfg)
			}
			for _, problem := range problems {
				fmt.Println(termsafe.Line(problem))
			}
			if problems != nil {
				return exitCode(1)
			}
			fmt.Printf("ok: %s, with the profiles %s\n", termsafe.Line(cmp.Or(cfg.Path, "no file")), termsafe.Line(strings.Join(cfg.ProfileNames(), ", ")))
			return nil
		},
	})
	return cmd
}
