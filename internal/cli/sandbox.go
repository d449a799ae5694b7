package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/glovebox/glovebox/internal/cli/remote"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/termsafe"
)

// sandboxGroup is what the commands below `glovebox sandbox` share.
type sandboxGroup struct {
	url, tokenFile string
	json           bool
	// client is set before a command runs.
	client *remote.Client
}

func sandboxCommand() *cobra.Command {
	g := &sandboxGroup{}
	cmd := &cobra.Command{
		Use:   "sandbox",
		Short: "Work in sandboxes that a server keeps",
		Long: `Work in sandboxes that a server keeps. GLOVEBOX_URL says where the server is, and
GLOVEBOX_TOKEN holds a token with the role run.`,
		Example: `  ID=$(glovebox sandbox create --persistent)
  glovebox sandbox cp ./app $ID:
  glovebox sandbox exec --background $ID -- python3 -m http.server 8000
  glovebox sandbox forward $ID 8000`,
	}
	cmd.PersistentFlags().StringVar(&g.url, "url", "", "the server's `URL` (default: GLOVEBOX_URL, or "+remote.DefaultURL+")")
	cmd.PersistentFlags().StringVar(&g.tokenFile, "token-file", "", "read the token from this `file` (default: GLOVEBOX_TOKEN)")
	cmd.AddCommand(g.create(), g.list(), g.show(), g.extend(), g.delete(),
		g.change("pause", "Freeze a sandbox, and keep its processes and variables"), g.change("resume", "Let a paused or stopped sandbox go on"),
		g.exec(), g.logs(), g.kill(), g.cp(), g.rm(), g.forward(), g.preview(), g.snapshot(), g.snapshots())
	for _, sub := range cmd.Commands() {
		sub.PreRunE = g.connect
	}
	return cmd
}

func (g *sandboxGroup) connect(*cobra.Command, []string) (err error) {
	token := []byte(os.Getenv("GLOVEBOX_TOKEN"))
	if g.tokenFile != "" { // a token in an argument would show in every list of processes
		if token, err = os.ReadFile(g.tokenFile); err != nil {
			return fmt.Errorf("--token-file: %w", err)
		}
	}
	g.client, err = remote.New(cmp.Or(g.url, os.Getenv("GLOVEBOX_URL"), remote.DefaultURL), tokenIn(token), func(warning string) { note("%s", warning) })
	return err
}

func (g *sandboxGroup) withJSON(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().BoolVar(&g.json, "json", false, "print the server's answer as one JSON document")
	return cmd
}

// onSandbox accepts the arguments that count accepts, if the first is a sandbox's ID.
func onSandbox(count cobra.PositionalArgs) cobra.PositionalArgs {
	return cobra.MatchAll(count, func(_ *cobra.Command, args []string) error { return checkSandboxID(args[0]) })
}

func checkSandboxID(id string) error {
	if !store.IsID("sbx", id) {
		return fmt.Errorf("%q is not a sandbox's ID; `glovebox sandbox list` shows them", id)
	}
	return nil
}

func sandboxPath(id string) string { return "/v1/sandboxes/" + id }

// callAndPrint prints the answer whole if --json asks for it, and otherwise as show does.
func callAndPrint[T any](ctx context.Context, g *sandboxGroup, method, path string, in any, show func(T) error) error {
	var document json.RawMessage
	if err := g.client.Call(ctx, method, path, in, &document); err != nil {
		return err
	}
	if g.json {
		return printJSON(document)
	}
	var answer T
	if err := json.Unmarshal(document, &answer); err != nil {
		return fmt.Errorf("read the server's answer: %w", err)
	}
	return show(answer)
}

func printLine(text string) error {
	_, err := fmt.Println(termsafe.Line(text))
	return err
}

// printID is for callAndPrint. It prints nothing else, so that a script can keep the ID.
func printID(made struct {
	ID       string
	Warnings []string
}) error {
	for _, warning := range made.Warnings {
		note("%s", warning)
	}
	return printLine(made.ID)
}
