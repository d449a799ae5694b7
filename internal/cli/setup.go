package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/glovebox/glovebox/internal/engine/native"
	"github.com/glovebox/glovebox/internal/server"
	"github.com/glovebox/glovebox/internal/termsafe"
	"github.com/glovebox/glovebox/sandbox"
)

// extrasScript prints the Debian package of each common extra that the image lacks.
const extrasScript = `command -v node >/dev/null || echo nodejs
for m in pandas matplotlib; do python3 -c "import importlib.util as u, sys; sys.exit(not u.find_spec('$m'))" || echo python3-$m; done`

func setupCommand(a *app) *cobra.Command {
	var flags policyFlags
	cmd := &cobra.Command{
		Use:   "setup",
		Short: "Say what this host lacks, and print the commands that fix it",
		Long: `Try to start a sandbox, and print what this host lacks with the commands that fix
it. Nothing is changed. The exit status is 1 if no sandbox can start.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			profile, err := flags.resolve(a)
			if err != nil {
				return err
			}
			runner := sandbox.New(server.RunnerConfig(a.loaded))
			defer runner.Close()
			result, err := runner.Run(cmd.Context(), sandbox.Request{Language: sandbox.Shell, Code: extrasScript, Policy: profile.Policy})
			if refusal := (*sandbox.RefusedError)(nil); errors.As(err, &refusal) {
				printAdvice(refusal, profile.Policy.EngineName())
				return exitCode(1)
			} else if err != nil {
				return err
			}
			fmt.Printf("Sandboxes start here, on the %s engine. `glovebox probe` shows what they can reach.\n", result.Sandbox.Engine)
			if missing := strings.Fields(result.Stdout); len(missing) > 0 && result.Sandbox.Image == "system" {
				fmt.Printf("\nCode often wants more than this host has. On Debian and Ubuntu:\n\nsudo apt install %s\n", termsafe.Line(strings.Join(missing, " ")))
			}
			return nil
		},
	}
	flags.registerEngineFlags(cmd)
	return cmd
}

func printAdvice(refusal *sandbox.RefusedError, engine string) {
	fmt.Printf("No sandbox can start on the %s engine: %s.\n", engine, termsafe.Line(refusal.Cause))
	advice := native.Advise()
	if engine == sandbox.Docker || engine == sandbox.GVisor && !strings.Contains(refusal.Fix, "glovebox setup") {
		advice = nil
	}
	for _, item := range advice {
		fmt.Printf("\nThis host lacks %s.\n\n%s\n", item.Lack, item.Commands)
	}
	if len(advice) > 0 {
		return
	}
	if strings.Contains(refusal.Fix, "glovebox setup") {
		refusal.Fix = "none that Glovebox knows; a security module or an outer sandbox may be in the way, and --engine docker may work"
	}
	fmt.Printf("\nThe fix: %s.\n", termsafe.Line(refusal.Fix))
}
