// Package cli is the command line: a file for each command, which parses, calls down and prints.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/glovebox/glovebox/internal/config"
	"github.com/glovebox/glovebox/internal/server"
)

// exitFailed is the status when Glovebox refused or failed.
const exitFailed = 125

// exitCode ends a command with that status and no message.
type exitCode int

func (e exitCode) Error() string { return fmt.Sprintf("exit status %d", int(e)) }

// app is what the commands share.
type app struct {
	configPath string
	database   string
	loaded     *config.Config
	opened     *server.Services
}

func (a *app) config() (_ *config.Config, err error) {
	if a.loaded == nil {
		a.loaded, err = config.Load(a.configPath)
	}
	return a.loaded, err
}

func rootCommand(a *app) *cobra.Command {
	root := &cobra.Command{
		Use:           "glovebox",
		Short:         "Contain, approve and record code that an AI agent wrote",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetFlagErrorFunc(explainFlag)
	root.PersistentFlags().StringVar(&a.configPath, "config", "", "the configuration `file` (default: glovebox.toml in GLOVEBOX_HOME or /etc/glovebox)")
	root.PersistentFlags().StringVar(&a.database, "database", "", "keep the record in PostgreSQL at this `URL` (default: SQLite in GLOVEBOX_HOME)")
	root.AddCommand(serveCommand(a), mcpCommand(a), runsCommand(a), auditCommand(a), tokenCommand(a))
	root.AddCommand(runCommand(a), execCommand(a), sandboxCommand())
	root.AddCommand(storeCommand(a), configCommand(a), versionCommand())
	root.AddCommand(imageCommand(a), cacheCommand(a))
	root.AddCommand(flowCommand(a))
	root.AddCommand(askCommand(a))
	root.AddCommand(probeCommand(a), setupCommand(a))
	root.AddCommand(approvalsCommand(a), undoCommand(a), credentialCommand(a))
	for _, group := range root.Commands() {
		if !group.Runnable() { // cobra would print help and succeed on a mistyped subcommand
			group.Args, group.RunE = cobra.NoArgs, func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
		}
	}
	return root
}

// Main runs the command line and returns its exit status. The commands'
// context ends on the first SIGINT, SIGTERM or, but for serve, SIGHUP; a second ends the process.
func Main(args []string) int {
	ending := []os.Signal{os.Interrupt, syscall.SIGTERM}
	a := &app{}
	root := rootCommand(a)
	if cmd, _, _ := root.Find(args); cmd.Name() == "serve" { // it reloads, once it is up
		signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP)
	} else if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		ending = append(ending, syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(context.Background(), ending...)
	context.AfterFunc(ctx, stop)
	// A closed pipe then fails the write, and the command cleans up.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	defer a.close()
	root.SetArgs(args)
	err := root.ExecuteContext(ctx)
	var status exitCode
	if err == nil || errors.As(err, &status) {
		return int(status)
	}
	note("%s", strings.Join(strings.Fields(inFlagWords(err)), " "))
	return exitFailed
}
