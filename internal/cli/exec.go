package cli

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/glovebox/glovebox/internal/cli/console"
	"github.com/glovebox/glovebox/internal/service/runs"
	"github.com/glovebox/glovebox/sandbox"
)

func execCommand(a *app) *cobra.Command {
	var f runFlags
	var ports []string
	cmd := &cobra.Command{
		Use:   "exec [flags] -- COMMAND [ARG]...",
		Short: "Run a command in a throwaway sandbox",
		Long: `Run a command of the image in a throwaway sandbox, with its arguments exactly as
given. It gets a terminal if standard input and output are one. It starts in
/workspace, which holds the input files; new and changed files there are its outputs.

With --dir it starts in a copy-on-write view of that folder instead, with limits
that suit a build, and what it changes waits for your approval.

A server on stdio, such as an MCP server, runs for as long as its host keeps it,
unless --timeout is given.

The exit status is the command's own, 127 if it is missing, 126 if it cannot be
executed, 124 after a timeout, 137 when out of memory, and 125 when Glovebox
refused or failed.`,
		Example: `  glovebox exec --file notes.txt -- wc -l notes.txt
  glovebox exec --timeout 1h -- bash
  glovebox exec --dir . -- npm test
  glovebox exec --allow @npm -- npx -y some-mcp-server`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return errors.New("nothing to run: write glovebox exec -- COMMAND [ARG]")
			} else if err := f.project.check(cmd); err != nil {
				return err
			}
			return f.run(cmd.Context(), a, func(req *runs.Request) error {
				req.Argv = args
				if req.Stdin != nil && !isTerminal(os.Stdin) && !cmd.Flags().Changed("timeout") {
					input := &rpcInput{from: req.Stdin}
					req.Stdin, req.Attended = input, input.attended
				}
				return publish(req, ports)
			})
		},
	}
	cmd.Flags().SortFlags = false
	cmd.Flags().SetInterspersed(false) // all after the command's name is the command's
	f.project.register(cmd)
	cmd.Flags().StringArrayVar(&ports, "publish", nil, "`[HOSTPORT:]PORT`: serve a port of the sandbox on this machine's loopback")
	f.registerShared(cmd)
	return cmd
}

func hasTerminal() bool { return isTerminal(os.Stdin) && isTerminal(os.Stdout) && !inBackground() }

// lentTerminal is the user's terminal while a command has it.
type lentTerminal struct {
	*console.Console
	err error
}

// lendTerminal gives a command the user's terminal, from the moment that it starts:
// until then Ctrl-C is ours, and so is the screen. Calling end takes it back.
func lendTerminal(req *runs.Request, cancel func()) (end func() error) {
	terminal, resize := &lentTerminal{}, make(chan sandbox.WindowSize, 1)
	req.Terminal = &sandbox.Terminal{SeparateStderr: !sameFile(os.Stdout, os.Stderr)}
	req.Terminal.Rows, req.Terminal.Columns = console.Size(os.Stdout)
	req.Stdin, req.Stdout, req.Resize = terminal, &cancelOnError{terminal, cancel}, resize
	endStderr := func() {}
	if req.Terminal.SeparateStderr {
		req.Stderr, endStderr = shield(os.Stderr)
	}
	// Either signal would otherwise end this process with the terminal still in the command's modes.
	signaled, stopSignals := signal.NotifyContext(context.Background(), syscall.SIGHUP, syscall.SIGQUIT)
	stopCancel := context.AfterFunc(signaled, cancel)

	req.OnPhase = func(phase sandbox.Phase) {
		if phase != sandbox.PhaseExecute {
			return
		}
		if terminal.Console, terminal.err = console.Open(os.Stdin, os.Stdout); terminal.err != nil {
			cancel()
			return
		}
		resize <- sizeOf(terminal.Size()) // it may have changed while the sandbox started
		terminal.OnResize(func(rows, columns uint16) {
			select {
			case <-resize: // only the latest size matters
			default:
			}
			resize <- sizeOf(rows, columns)
		})
	}
	return func() error {
		defer endStderr()
		if terminal.Console != nil {
			_ = terminal.Close() // it fails only if the terminal has gone, and the run's result still counts
		}
		stopCancel()
		stopSignals()
		return terminal.err
	}
}

func sizeOf(rows, columns uint16) sandbox.WindowSize {
	return sandbox.WindowSize{Rows: rows, Columns: columns}
}
