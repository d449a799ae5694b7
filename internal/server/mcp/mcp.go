// Package mcp is the entrance for the Model Context Protocol, on stdio and over HTTP.
package mcp

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"runtime/debug"
	"slices"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/service/admission"
	"github.com/glovebox/glovebox/internal/service/approval"
	"github.com/glovebox/glovebox/internal/service/changes"
	"github.com/glovebox/glovebox/internal/service/modeltext"
	"github.com/glovebox/glovebox/internal/service/requests"
	"github.com/glovebox/glovebox/internal/service/runs"
	"github.com/glovebox/glovebox/internal/service/sandboxes"
	"github.com/glovebox/glovebox/sandbox"
)

// Options are what the tools stand on.
type Options struct {
	Runs      *runs.Service
	Sandboxes *sandboxes.Service
	Approvals *approval.Service
	Requests  *requests.Service
	Log       *slog.Logger
	// PublicURL is the server's, for the origin check and the addresses of files.
	PublicURL string
	// Forward and Broadcast, when set, reach the other servers of the store, as the API's methods of those names do.
	Forward   func(w http.ResponseWriter, r *http.Request, sandboxID string) bool
	Broadcast func(r *http.Request, body []byte)
	// Preview, when set, makes a link that opens a sandbox's port in a browser.
	Preview func(r *http.Request, sandboxID string, port int) (link string, expires time.Time, err error)

	// The rest is for stdio, where the user is the operator.

	// Override holds the policy that the user's flags have set.
	Override runs.Override
	// Read holds the folders that input files may come from.
	Read Folders
	// Save, when set, writes a result's outputs and returns their paths.
	Save    func(*sandbox.Result) ([]string, error)
	NoCache bool
	// Project, when set, is all that the tools work on. The Override must be on it.
	Project *changes.Workspace
}

// tools serves one caller under one profile.
type tools struct {
	Options
	caller  runs.Caller
	profile runs.Profile
	// httpRequest is nil on stdio.
	httpRequest *http.Request
	project     projectSandbox
	told        *told
}

func (t *tools) server() *sdk.Server {
	build, _ := debug.ReadBuildInfo()
	server := sdk.NewServer(&sdk.Implementation{Name: "glovebox", Version: cmp.Or(build, &debug.BuildInfo{}).Main.Version},
		&sdk.ServerOptions{
			Capabilities: &sdk.ServerCapabilities{Tools: &sdk.ToolCapabilities{}},
			// The descriptions differ from token to token.
			SetCacheable: func(_ context.Context, _ sdk.Request, c *sdk.Cacheable) { c.CacheScope = "private" },
		})
	schemas := t.schemas()
	for _, tool := range t.offered() {
		server.AddTool(t.declare(tool, schemas), func(ctx context.Context, req *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			if outer, ok := ctx.Value(outerKey{}).(context.Context); ok {
				defer context.AfterFunc(outer, cancel)()
			}
			in, err := tool.decode(req.Params.Arguments)
			if err != nil {
				return t.failure(err), nil
			}
			in.progress = startProgress(ctx, req)
			defer in.progress.stop()
			in.spool = t.Runs.NewSpool(t.caller)
			defer in.spool.Close()
			result, err := tool.do(ctx, in)
			if err != nil {
				result = t.failure(err)
			}
			fitImages(result)
			for _, warning := range in.warnings {
				result.Content = append(result.Content, text("Warning: "+warning)...)
			}
			return result, nil
		})
	}
	return server
}

type outerKey struct{}

// binding makes the end of ctx cancel the calls that come in under it. The SDK
// passes a context's values on to a tool, but not its end.
func binding(ctx context.Context) context.Context { return context.WithValue(ctx, outerKey{}, ctx) }

// failure is a tool's error, which the model reads, and not the protocol's, which
// it does not. What it should not read, such as the database's words, goes to the log.
func (t *tools) failure(err error) *sdk.CallToolResult {
	is := func(target error) bool { return errors.Is(err, target) }
	if !errors.As(err, new(*sandbox.RequestError)) && !errors.As(err, new(*sandbox.RefusedError)) && !errors.As(err, new(*admission.BusyError)) &&
		!errors.As(err, new(*admission.QuotaError)) &&
		!slices.ContainsFunc([]error{runs.ErrForbidden, runs.ErrConflict, store.ErrNotFound, sandbox.ErrGone, sandboxes.ErrAway, context.Canceled}, is) {
		t.Log.Error("tool call failed", "error", err)
		return &sdk.CallToolResult{IsError: true, Content: text("Glovebox failed, and the fault is not in the call; its log has the cause")}
	}
	return &sdk.CallToolResult{IsError: true, Content: text(modeltext.CutError(err.Error()))}
}
