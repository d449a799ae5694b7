// Package cli is the command line: a file for each command, which parses, calls down and prints.
package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/glovebox/glovebox/internal/config"
	"github.com/glovebox/glovebox/internal/jsonshape"
	"github.com/glovebox/glovebox/internal/server"
	"github.com/glovebox/glovebox/internal/termsafe"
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

// note tells the user something, on one line of stderr.
func note(format string, args ...any) {
	fmt.Fprintln(os.Stderr, "glovebox:", termsafe.Line(fmt.Sprintf(format, args...)))
}

func isTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

func sameFile(a, b *os.File) bool {
	first, errA := a.Stat()
	second, errB := b.Stat()
	return errA == nil && errB == nil && os.SameFile(first, second)
}

// shield returns a writer for untrusted output: raw into a pipe or a file, filtered onto a terminal.
func shield(file *os.File) (_ io.Writer, done func()) {
	if !isTerminal(file) {
		return file, func() {}
	}
	safe := termsafe.NewWriter(codeScreen{file})
	return safe, func() { safe.Close() }
}

// printJSON writes the one document that --json promises.
func printJSON(document any) error {
	out, done := shield(os.Stdout)
	defer done()
	if isTerminal(os.Stdout) {
		out = indenter{out}
	}
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(document)
}

// maxIndent bounds a layout, whose size grows with the square of the depth: code could return kilobytes that take gigabytes.
const maxIndent = 24

// indenter lays out each JSON document that is written to it, unless that is too deep.
type indenter struct{ to io.Writer }

func (w indenter) Write(document []byte) (int, error) {
	var indented bytes.Buffer
	if jsonshape.Deeper(document, maxIndent) || json.Indent(&indented, document, "", "  ") != nil {
		return w.to.Write(document)
	}
	_, err := indented.WriteTo(w.to)
	return len(document), err
}
