package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/glovebox/glovebox/internal/cli/remote"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/service/runs"
	"github.com/glovebox/glovebox/sandbox"
)

func (g *sandboxGroup) exec() *cobra.Command {
	var (
		command remote.Command
		env     []string
		timeout time.Duration
	)
	cmd := &cobra.Command{
		Use: "exec [flags] ID -- COMMAND [ARG]...", Short: "Run a command in a sandbox", Args: onSandbox(atLeast(2)),
		Long: `Run a command in a sandbox, with its arguments exactly as given. It gets a terminal
if standard input and output are one; without a terminal, Ctrl-C ends it.
The exit status is as for glovebox exec.`,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if dash := cmd.ArgsLenAtDash(); dash != 0 && dash != 1 { // or a flag of the command could be taken for ours
				return errors.New("put -- before the command: glovebox sandbox exec [flags] ID -- COMMAND [ARG]")
			}
			command.Argv, command.Limits.TimeoutMS = args[1:], milliseconds(timeout)
			if slices.ContainsFunc(slices.Concat(args, env), func(text string) bool { return !utf8.ValidString(text) }) {
				return errors.New("an argument is not UTF-8, so it would not arrive unchanged")
			}
			if command.Env, err = parseEnv(env); err != nil {
				return err
			}
			if command.Background {
				return callAndPrint(cmd.Context(), g, http.MethodPost, sandboxPath(args[0])+"/commands", command, printID)
			}
			return g.execAttached(cmd.Context(), args[0], command)
		},
	}
	flags := cmd.Flags()
	flags.BoolVarP(&command.Background, "background", "d", false, "print the command's ID, and let it go on")
	flags.StringVar(&command.Dir, "cwd", "", "start in this `folder` (default: /workspace)")
	flags.StringArrayVar(&env, "env", nil, "set `NAME=VALUE` for the command")
	flags.DurationVar(&timeout, "timeout", 0, "a limit on time below the sandbox's")
	return g.withJSON(cmd)
}

func (g *sandboxGroup) execAttached(ctx context.Context, id string, command remote.Command) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// The streams are those that glovebox exec would give a run.
	req := runs.Request{Argv: command.Argv}
	if !inBackground() {
		req.Stdin = os.Stdin
	}
	endStreams := func() error { return nil }
	switch {
	case g.json:
	case hasTerminal():
		endStreams = lendTerminal(&req, cancel)
	default:
		endStreams = streamLive(&req, cancel)
	}
	command.Terminal = req.Terminal
	streams := remote.Streams{Stdin: req.Stdin, Stdout: req.Stdout, Stderr: req.Stderr, Resize: req.Resize}
	if req.OnPhase != nil {
		streams.Started = func() bool {
			if ctx.Err() == nil {
				req.OnPhase(sandbox.PhaseExecute) // which cancels if it cannot have the terminal
			}
			return ctx.Err() == nil
		}
	}
	go g.announceQuestions(ctx, id)
	run, err := g.client.Exec(ctx, sandboxPath(id), command, streams)
	switch err = cmp.Or(endStreams(), err); {
	case errors.Is(err, context.Canceled):
		return exitCode(exitInterrupted)
	case err != nil:
		return err
	case g.json:
		return cmp.Or[error](printJSON(run), exitCode(run.ExitCode))
	}
	explainRemote(&run.Result)
	return exitCode(run.ExitCode)
}

// announceQuestions tells of each request that waits in a sandbox, since its command would seem to hang.
func (g *sandboxGroup) announceQuestions(ctx context.Context, id string) {
	var box store.Sandbox
	for told := map[string]bool{}; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Second):
		}
		if box.ID == "" && (g.client.Call(ctx, http.MethodGet, sandboxPath(id), nil, &box) != nil || len(box.Policy.Ask) == 0) {
			return
		}
		var open struct{ Approvals []*store.Approval }
		_ = g.client.Call(ctx, http.MethodGet, "/v1/approvals", nil, &open) // the command reports a server that is away
		for _, a := range open.Approvals {
			if a.Owner.ID == box.ID && !told[a.ID] {
				told[a.ID] = true
				noteWaiting(a)
			}
		}
	}
}

// explainRemote is explain for a sandbox whose limits are the server's, which no flag can raise.
func explainRemote(result *sandbox.Result) {
	local := *result
	local.LimitsReached, local.Network = nil, slices.Clone(result.Network)
	for i := range local.Network {
		local.Network[i].Rule = ""
	}
	explain(&local, sandbox.Limits{})
	for _, limit := range result.LimitsReached {
		if limit != "stdout" && limit != "stderr" { // those cut the record, and not the stream
			note("the command reached the sandbox's limit %q; the server's profile and settings are its ceiling", limit)
		}
	}
}

func commandPath(id, run string) string { return sandboxPath(id) + "/commands/" + url.PathEscape(run) }

func (g *sandboxGroup) logs() *cobra.Command {
	var follow bool
	cmd := &cobra.Command{
		Use: "logs ID RUN", Short: "Print the latest output of a command", Args: onSandbox(exactly(2)),
		RunE: func(cmd *cobra.Command, args []string) error {
			err := g.printOutput(cmd.Context(), commandPath(args[0], args[1]), follow)
			if cmd.Context().Err() != nil {
				return exitCode(exitInterrupted)
			}
			return err
		},
	}
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "go on until the command ends, and exit as it does; Ctrl-C leaves it running")
	return cmd
}

func (g *sandboxGroup) printOutput(ctx context.Context, path string, follow bool) error {
	stdout, endStdout := shield(os.Stdout)
	defer endStdout()
	stderr, endStderr := shield(os.Stderr)
	defer endStderr()
	streams := map[string]io.Writer{"stdout": stdout, "stderr": stderr}
	for offset, wait := int64(0), 0; ; wait = 30 {
		var out struct {
			Chunks []struct {
				Stream, Text string
				Base64       []byte
			}
			Offset   int64
			Next     int64 `json:"next_offset"`
			Done     bool
			ExitCode int `json:"exit_code"`
		}
		if err := g.client.Call(ctx, http.MethodGet, fmt.Sprintf("%s/output?offset=%d&wait=%d", path, offset, wait), nil, &out); err != nil {
			return err
		}
		if out.Offset > offset {
			note("%d bytes of output are no longer kept", out.Offset-offset)
		}
		for _, chunk := range out.Chunks {
			if _, err := cmp.Or(streams[chunk.Stream], stderr).Write(append(chunk.Base64, chunk.Text...)); err != nil {
				return err
			}
		}
		if offset = out.Next; !follow {
			return nil
		} else if out.Done {
			return exitCode(out.ExitCode)
		}
	}
}

func (g *sandboxGroup) kill() *cobra.Command {
	var signal string
	cmd := &cobra.Command{
		Use: "kill ID RUN", Short: "Send a command a signal", Args: onSandbox(exactly(2)),
		RunE: func(cmd *cobra.Command, args []string) error {
			return g.client.Call(cmd.Context(), http.MethodPost, commandPath(args[0], args[1])+"/signal", map[string]string{"signal": signal}, nil)
		},
	}
	cmd.Flags().StringVarP(&signal, "signal", "s", "SIGTERM", "the signal's `name` or number")
	return cmd
}

type commandList struct {
	Commands []struct {
		ID, Status string
		Argv       []string
		CreatedAt  time.Time `json:"created_at"`
	}
}

// printCommands shows all that run, and the latest of the rest.
func printCommands(all commandList) error {
	const latest = 10
	rows := [][]string{{}, {"RUN", "STATUS", "STARTED", "COMMAND"}}
	for i, c := range all.Commands {
		if i < latest || c.Status == string(sandbox.StatusRunning) {
			rows = append(rows, []string{c.ID, c.Status, when(c.CreatedAt), fmt.Sprintf("%.80s", strings.Join(c.Argv, " "))})
		}
	}
	if len(all.Commands) == 0 {
		return nil
	}
	return printTable(rows)
}
