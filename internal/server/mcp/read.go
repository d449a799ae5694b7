package mcp

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/service/modeltext"
	"github.com/glovebox/glovebox/internal/service/sandboxes"
	"github.com/glovebox/glovebox/internal/spec"
	"github.com/glovebox/glovebox/internal/termsafe"
	"github.com/glovebox/glovebox/sandbox"
)

const home = spec.Home + "/"

func (t *tools) workspace() string {
	if t.Project != nil {
		return t.Project.Project.Folders[0]
	}
	return spec.Workspace
}

// openFiles opens the workspace or the home, whichever has the call's path, and returns the path below it.
func (t *tools) openFiles(ctx context.Context, in *arguments) (_ *sandboxes.Files, below string, _ error) {
	full, top := in.Path+"/", t.workspace()+"/"
	if rest, found := strings.CutPrefix(full, "~/"); found {
		full = home + rest
	} else if !path.IsAbs(in.Path) {
		full = top + full
	}
	full = path.Clean(full) + "/"
	below, inWorkspace := strings.CutPrefix(full, top)
	if !inWorkspace {
		if below = strings.TrimPrefix(full, home); below == full {
			return nil, "", spec.Invalid("path", "%.200q is in neither %s nor ~; run_command reaches other files", in.Path, t.workspace())
		}
	}
	files, err := t.Sandboxes.OpenFiles(ctx, t.caller, in.Sandbox, !inWorkspace)
	if err != nil {
		return nil, "", err
	}
	in.warnings = append(in.warnings, files.Warnings...)
	return files, strings.TrimSuffix(below, "/"), nil
}

const noFiles = "There are no files."

func (t *tools) listFiles(ctx context.Context, in *arguments) (*sdk.CallToolResult, error) {
	if in.Sandbox == "" && in.Path != "" {
		return nil, spec.Invalid("path", "needs sandbox")
	} else if in.Sandbox == "" {
		return answer(cmp.Or(listing(t.Read.list(maxListed+1)), noFiles)), nil
	}
	files, folder, err := t.openFiles(ctx, in)
	if err != nil {
		return nil, err
	}
	defer files.Close()
	if in.Path != "" || t.Project != nil { // a project's whole tree would be mostly git's files and libraries
		return listFolder(ctx, files, folder)
	}
	all, err := files.List(ctx)
	return answer(cmp.Or(listing(all), noFiles)), err
}

func listFolder(ctx context.Context, files *sandboxes.Files, folder string) (*sdk.CallToolResult, error) {
	entries, err := files.ReadDir(ctx, folder)
	var lines []string
	for _, entry := range entries {
		switch name := termsafe.Line(entry.Name); {
		case entry.Mode.IsDir():
			lines = append(lines, name+"/")
		case entry.Mode&fs.ModeSymlink != 0:
			lines = append(lines, name+" -> "+termsafe.Line(entry.Target))
		default:
			lines = append(lines, fmt.Sprintf("%s (%d bytes)", name, entry.Size))
		}
	}
	return answer(cmp.Or(modeltext.Cut(strings.Join(lines, "\n")), "The folder is empty.")), err
}

func (t *tools) getFile(ctx context.Context, in *arguments) (*sdk.CallToolResult, error) {
	file, err := t.fetch(ctx, in)
	if err != nil {
		return nil, err
	}
	content, err := file.Bytes()
	switch {
	case err != nil:
		return nil, err
	case len(content) == 0:
		return answer("The file is empty."), nil
	case (in.FirstLine != 0 || in.LastLine != 0) && !slices.Contains(content, 0):
		return showLines(content, cmp.Or(in.FirstLine, 1), in.LastLine)
	}
	shown, cut := show(content)
	if cut {
		shown = append(shown, text(fmt.Sprintf("It has %d lines; first_line and last_line show any of them.", countLines(content)))...)
	}
	return &sdk.CallToolResult{Content: shown}, nil
}

// show gives content as an image or as text, and says whether that text was cut.
func show(content []byte) (shown []sdk.Content, cut bool) {
	if image := asImage(content); image != nil {
		return []sdk.Content{image}, false
	} else if !utf8.Valid(content) || slices.Contains(content, 0) {
		return text(fmt.Sprintf("It has %d bytes, and is neither text nor an image small enough to show.", len(content))), false
	}
	return text(modeltext.Cut(string(content))), len(content) > maxText
}

func countLines(content []byte) int {
	return 1 + bytes.Count(bytes.TrimSuffix(content, []byte("\n")), []byte("\n"))
}

// showLines gives as many whole lines as fit, with no numbers, so that they can be copied into an edit. A last of zero is the end.
func showLines(content []byte, first, last int) (*sdk.CallToolResult, error) {
	total := countLines(content)
	if last = cmp.Or(last, total); first < 1 || first > min(last, total) {
		return nil, spec.Invalid("first_line", "must be between 1 and last_line, and the file has %d lines", total)
	}
	var shown []byte
	number := 0
	for line := range bytes.Lines(content) {
		if number == last || len(shown) > 0 && len(shown)+len(line) > maxText {
			break
		} else if number++; number >= first {
			shown = append(shown, line...)
		}
	}
	return answer(modeltext.Cut(string(shown)), fmt.Sprintf("Lines %d to %d of %d.", first, number, total)), nil
}

func (t *tools) fetch(ctx context.Context, in *arguments) (none sandbox.File, _ error) {
	if (in.Sandbox == "") == (in.Run == "") {
		return none, spec.Invalid("arguments", "give either sandbox or run")
	} else if in.Sandbox != "" {
		files, name, err := t.openFiles(ctx, in)
		if err != nil {
			return none, err
		}
		defer files.Close()
		return files.Read(ctx, name, in.spool.Save)
	}
	run, err := t.ownRun(ctx, in.Run)
	if err != nil {
		return none, err
	}
	name := strings.TrimPrefix(in.Path, workspace)
	i := slices.IndexFunc(run.Files, func(f sandbox.File) bool { return f.Path == name })
	if i < 0 {
		return none, fmt.Errorf("file %.200q of %s: %w", name, run.ID, store.ErrNotFound)
	}
	t.Runs.LoadFiles(ctx, run.Files[i:i+1])
	return run.Files[i], nil
}
