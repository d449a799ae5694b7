package cli

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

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
	cmd.Flags().StringArrayVar(&ports, "publish", nil, "serve a port of the sandbox on this machine's loopback, given as `[HOSTPORT:]PORT`")
	f.registerShared(cmd)
	return cmd
}

func hasTerminal() bool { return isTerminal(os.Stdin) && isTerminal(os.Stdout) && !inBackground() }

// publish listens on the host's loopback for each [HOSTPORT:]PORT, before anything runs.
func publish(req *runs.Request, pairs []string) error {
	for _, pair := range pairs {
		listener, inside, err := listenFor(pair, "HOSTPORT")
		if err != nil {
			return fmt.Errorf("--publish: %w", err)
		}
		note("port %d inside is at http://%s", inside, listener.Addr())
		req.Publish = append(req.Publish, sandbox.Publication{Listener: listener, Port: int(inside)})
	}
	return nil
}
