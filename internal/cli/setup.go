package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/glovebox/glovebox/internal/engine"
	"github.com/glovebox/glovebox/internal/engine/microvm"
	"github.com/glovebox/glovebox/internal/engine/native"
	"github.com/glovebox/glovebox/internal/server"
	"github.com/glovebox/glovebox/internal/spec"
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
it. No setting is changed. The exit status is 1 if no sandbox can start.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			profile, err := flags.resolve(a)
			if err != nil {
				return err
			}
			settings := server.RunnerConfig(a.loaded)
			settings.Progress = progress()
			runner := sandbox.New(settings)
			defer runner.Close()
			result, err := runner.Run(cmd.Context(), sandbox.Request{Language: sandbox.Shell, Code: extrasScript, Policy: profile.Policy})
			if refusal := (*sandbox.RefusedError)(nil); errors.As(err, &refusal) {
				printAdvice(os.Stdout, refusal, profile.Policy.EngineName(), advise(refusal, profile.Policy.EngineName(), settings.MicroVM))
				return exitCode(1)
			} else if err != nil {
				return err
			}
			fmt.Printf("Sandboxes start here, on the %s engine. `glovebox probe` shows what they can reach.\n", engineText(result.Sandbox.Engine, result.Sandbox.Emulated))
			if missing := strings.Fields(result.Stdout); len(missing) > 0 && result.Sandbox.Image == spec.SystemImage {
				fmt.Printf("\nCode often wants more than this host has. On Debian and Ubuntu:\n\nsudo apt install %s\n", termsafe.Line(strings.Join(missing, " ")))
			}
			return nil
		},
	}
	flags.registerEngineFlags(cmd)
	return cmd
}

// advise lists what the host lacks. gVisor and QEMU need some of what the native engine does.
func advise(refusal *sandbox.RefusedError, engineName string, settings sandbox.MicroVMSettings) (advice []engine.Advice) {
	if engineName == sandbox.Native || engineName != sandbox.Docker && engine.NeedsSetup(refusal) {
		advice = native.Advise()
	}
	if engineName == sandbox.MicroVM {
		advice = append(advice, microvm.Advise(settings)...)
	}
	return advice
}

func printAdvice(out io.Writer, refusal *sandbox.RefusedError, engineName string, advice []engine.Advice) {
	fmt.Fprintf(out, "No sandbox can start on the %s engine: %s.\n", engineName, termsafe.Line(refusal.Cause))
	for _, item := range advice {
		fmt.Fprintf(out, "\nThis host lacks %s.\n\n%s\n", item.Lack, item.Commands)
	}
	if len(advice) > 0 {
		return
	}
	fix := refusal.Fix
	if engine.NeedsSetup(refusal) { // its own fix is to run this command
		fix = "none that Glovebox knows; a security module or an outer sandbox may be in the way, and --engine docker may work"
	}
	fmt.Fprintf(out, "\nThe fix: %s.\n", termsafe.Line(fix))
}
