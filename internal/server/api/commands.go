package api

import (
	"bytes"
	"cmp"
	"context"
	"net/http"
	"reflect"
	"time"
	"unicode/utf8"

	"github.com/danielgtaylor/huma/v2"

	"github.com/glovebox/glovebox/internal/jsonshape"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/service/runs"
	"github.com/glovebox/glovebox/internal/service/sandboxes"
	"github.com/glovebox/glovebox/sandbox"
)

func (s *Server) commandRoutes() {
	const all, one = "/v1/sandboxes/{id}/commands", "/v1/sandboxes/{id}/commands/{run}"
	id, run := pathParameters("id")[0], pathParameters("run")[0]

	start := s.runOperation("start-command", all, "Run a command in a kept sandbox")
	start.Parameters = append(start.Parameters, id)
	start.RequestBody.Content = content[commandRequest](s, "application/json")
	start.Responses["202"].Description = "The command is running in the background"
	s.rawRoute(store.RoleRun, start, s.startCommand)

	route(s, anyRole, huma.Operation{OperationID: "list-commands", Method: http.MethodGet, Path: all,
		Summary: "List a sandbox's last 100 commands and all that still run, newest first"}, s.listCommands)
	route(s, anyRole, huma.Operation{OperationID: "get-command", Method: http.MethodGet, Path: one,
		Summary: "Read a command's record"}, s.getCommand)
	route(s, anyRole, huma.Operation{OperationID: "follow-command", Method: http.MethodGet, Path: one + "/output",
		Summary: "Read a command's output from an offset"}, s.followCommand)
	s.rawRoute(store.RoleRun, huma.Operation{
		OperationID: "send-command-input", Method: http.MethodPost, Path: one + "/input", Summary: "Give a background command input",
		Parameters:  []*huma.Param{id, run, queryParameter("close", "boolean", "End the input after this body.")},
		RequestBody: &huma.RequestBody{Content: binaryContent("application/octet-stream")},
		Responses:   map[string]*huma.Response{"204": {Description: "Sent"}},
	}, s.sendInput)
	route(s, store.RoleRun, huma.Operation{OperationID: "signal-command", Method: http.MethodPost, Path: one + "/signal",
		Summary: "Send a signal to a command's process group"}, s.signalCommand)
	route(s, store.RoleRun, huma.Operation{OperationID: "resize-command", Method: http.MethodPost, Path: one + "/resize",
		Summary: "Change the size of a command's terminal"}, s.resizeCommand)
	s.rawRoute(store.RoleRun, huma.Operation{
		OperationID: "attach-command", Method: http.MethodGet, Path: one + "/attach", Summary: "Attach to a command over a WebSocket",
		Description: attachDescription,
		Parameters:  []*huma.Param{id, run, queryParameter("offset", "integer", "Where in the output to begin.")},
		Responses:   map[string]*huma.Response{"101": {Description: "Attached"}},
	}, s.attach)
}

type commandRequest struct {
	Command    string            `json:"command,omitempty" doc:"Text for bash -c. Send this or argv." example:"ls -l | head"`
	Argv       []string          `json:"argv,omitempty" doc:"A program and its arguments, exactly as given."`
	Dir        string            `json:"cwd,omitempty" doc:"Absolute, or relative to /workspace."`
	Env        map[string]string `json:"env,omitempty" doc:"Added to the sandbox's. Kept in the record, so not for secrets."`
	Stdin      *string           `json:"stdin,omitempty" doc:"All of the input. A background command without it keeps its input open."`
	Terminal   terminalOption    `json:"terminal,omitzero" required:"false"`
	Limits     requestLimits     `json:"limits,omitzero" required:"false" doc:"Those of time and output, each at most the sandbox's."`
	Background bool              `json:"background,omitempty" doc:"Answer 202 once it has started, and let it go on."`
}

func (in commandRequest) command() sandboxes.Command {
	return sandboxes.Command{
		Script: in.Command, Argv: in.Argv, Dir: in.Dir, Env: in.Env, Stdin: in.Stdin, Terminal: in.Terminal.terminal,
		Limits: in.Limits.limits(), Background: in.Background,
	}
}

// terminalOption is true, false or a size.
type terminalOption struct{ terminal *sandbox.Terminal }

func (o *terminalOption) UnmarshalJSON(text []byte) error {
	terminal := &sandbox.Terminal{}
	switch string(text) {
	case "false", "null":
		return nil
	case "true":
	default:
		if jsonshape.DecodeStrict(text, terminal) != nil {
			return &sandbox.RequestError{Field: "terminal", Reason: `must be true, or a size such as {"rows": 24, "columns": 80}`}
		}
	}
	terminal.Rows, terminal.Columns = cmp.Or(terminal.Rows, 24), cmp.Or(terminal.Columns, 80)
	o.terminal = terminal
	return nil
}

func (terminalOption) Schema(r huma.Registry) *huma.Schema {
	return &huma.Schema{Description: "Give the command a terminal: of this size, or of 24 rows and 80 columns.",
		OneOf: []*huma.Schema{{Type: "boolean"}, r.Schema(reflect.TypeFor[sandbox.Terminal](), true, "")}}
}

func (s *Server) startCommand(w http.ResponseWriter, r *http.Request) error {
	var in commandRequest
	if err := cmp.Or(checkQuery(r), readJSON(r, &in)); err != nil {
		return err
	}
	cmd := in.command()
	cmd.IdempotencyKey = r.Header.Get("Idempotency-Key")
	start := func(ctx context.Context, streams runs.Request) (*store.Run, error) {
		cmd.Stdout, cmd.Stderr, cmd.OnStart = streams.Stdout, streams.Stderr, streams.OnStart
		return s.Sandboxes.StartCommand(ctx, runs.CallerOf(ctx), r.PathValue("id"), cmd)
	}
	if !in.Background {
		return s.answerRun(w, r, runs.Request{}, start)
	}
	run, err := start(r.Context(), runs.Request{})
	if err == nil {
		writeRun(w, run)
	}
	return err
}

type commandList struct {
	Commands []listedCommand `json:"commands"`
}

type listedCommand struct {
	ID         string         `json:"id"`
	Status     sandbox.Status `json:"status"`
	ExitCode   int            `json:"exit_code"`
	Argv       []string       `json:"argv" doc:"Cut short after about 1,000 characters."`
	Background bool           `json:"background"`
	CreatedAt  time.Time      `json:"created_at"`
}

func (s *Server) listCommands(ctx context.Context, in *byID) (*body[commandList], error) {
	commands, err := s.Sandboxes.Commands(ctx, runs.CallerOf(ctx), in.ID)
	listed := []listedCommand{}
	for _, c := range commands {
		listed = append(listed, listedCommand{c.ID, c.Status, c.ExitCode, c.Argv, c.Background, c.CreatedAt})
	}
	return &body[commandList]{commandList{listed}}, err
}

// CommandPath names a command. It is exported because huma reads only embedded types that are.
type CommandPath struct {
	ID  string `path:"id"`
	Run string `path:"run"`
}

func (s *Server) getCommand(ctx context.Context, in *CommandPath) (*body[*store.Run], error) {
	run, err := s.Sandboxes.Command(ctx, runs.CallerOf(ctx), in.ID, in.Run)
	return &body[*store.Run]{run}, err
}

type outputQuery struct {
	CommandPath
	Offset int64 `query:"offset" minimum:"0" doc:"The next_offset of the answer before. It counts the bytes of both streams."`
	Wait   int   `query:"wait" minimum:"0" maximum:"300" doc:"Seconds to wait for output, or for the end, if there is none yet."`
}

type commandOutput struct {
	Chunks     []outputChunk  `json:"chunks"`
	Offset     int64          `json:"offset" doc:"That of the first chunk. It is above the one asked for if older output was dropped."`
	Next       int64          `json:"next_offset"`
	FromRecord bool           `json:"from_record,omitempty" doc:"The buffer has gone. If offset is then below the one asked for, the chunks are all that the record has."`
	Done       bool           `json:"done" doc:"The command has ended, and nothing follows these chunks."`
	Status     sandbox.Status `json:"status,omitempty"`
	ExitCode   *int           `json:"exit_code,omitempty"`
}

type outputChunk struct {
	Stream string `json:"stream" enum:"stdout,stderr"`
	Text   string `json:"text,omitempty"`
	Base64 []byte `json:"base64,omitempty" doc:"In place of text, if the bytes are not UTF-8."`
}

func (s *Server) followCommand(ctx context.Context, in *outputQuery) (*body[commandOutput], error) {
	out, err := s.Sandboxes.Follow(ctx, runs.CallerOf(ctx), in.ID, in.Run, in.Offset, time.Duration(in.Wait)*time.Second)
	if err != nil {
		return nil, err
	}
	answer := commandOutput{Chunks: make([]outputChunk, len(out.Chunks)), Offset: out.Offset, Next: out.Next, FromRecord: out.FromRecord}
	for i, chunk := range out.Chunks {
		to := &answer.Chunks[i]
		if to.Stream = "stdout"; chunk.Stderr {
			to.Stream = "stderr"
		}
		if utf8.Valid(chunk.Data) {
			to.Text = string(chunk.Data)
		} else {
			to.Base64 = chunk.Data
		}
	}
	if out.Ended != nil {
		answer.Done, answer.Status, answer.ExitCode = true, out.Ended.Status, &out.Ended.ExitCode
	}
	return &body[commandOutput]{answer}, nil
}

func (s *Server) sendInput(w http.ResponseWriter, r *http.Request) error {
	end, err := queryFlag(r, "close")
	if err := cmp.Or(checkQuery(r, "close"), err); err != nil {
		return err
	}
	// The body is read first, or a command that reads slowly would make its client look too slow.
	uploads := s.Runs.NewSpool(runs.CallerOf(r.Context()))
	defer uploads.Close()
	input, err := uploads.Add("stdin", Stream(r))
	if err != nil {
		return Unreadable(err)
	}
	data, err := input.Reader()
	if err != nil {
		return err
	}
	defer data.Close()
	return noContent(w, s.Sandboxes.Input(r.Context(), runs.CallerOf(r.Context()), r.PathValue("id"), r.PathValue("run"), data, end))
}

// signalName is a name or a number.
type signalName string

func (n *signalName) UnmarshalJSON(text []byte) error {
	*n = signalName(bytes.Trim(text, `"`))
	return nil
}

func (signalName) Schema(huma.Registry) *huma.Schema {
	return &huma.Schema{Description: "A name such as SIGTERM, or Linux's number.", OneOf: []*huma.Schema{{Type: "string"}, {Type: "integer"}}}
}

type signalRequest struct {
	Signal signalName `json:"signal"`
}

type commandBody[T any] struct {
	CommandPath
	Body T
}

func (s *Server) signalCommand(ctx context.Context, in *commandBody[signalRequest]) (*struct{}, error) {
	return nil, s.Sandboxes.Signal(ctx, runs.CallerOf(ctx), in.ID, in.Run, string(in.Body.Signal))
}

func (s *Server) resizeCommand(ctx context.Context, in *commandBody[sandbox.WindowSize]) (*struct{}, error) {
	return nil, s.Sandboxes.Resize(ctx, runs.CallerOf(ctx), in.ID, in.Run, in.Body)
}
