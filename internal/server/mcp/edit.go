package mcp

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"sync"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/glovebox/glovebox/internal/bytesize"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/service/sandboxes"
	"github.com/glovebox/glovebox/internal/spec"
	"github.com/glovebox/glovebox/sandbox"
)

// maxEdited bounds the memory that an edit takes of the server.
const maxEdited = 8 << 20

func (t *tools) writeFile(ctx context.Context, in *arguments) (*sdk.CallToolResult, error) {
	return t.change(ctx, in, func(files *sandboxes.Files, path string) (*sdk.CallToolResult, error) {
		var mode *fs.FileMode
		if info, err := statRegular(ctx, files, path); err == nil {
			mode = new(info.Mode.Perm())
		} else if !errors.Is(err, store.ErrNotFound) {
			return nil, err
		}
		err := files.Write(ctx, sandbox.File{Path: path, Content: []byte(in.Content)}, mode)
		return answer(fmt.Sprintf("Wrote %d bytes.", len(in.Content))), err
	})
}

func (t *tools) editFile(ctx context.Context, in *arguments) (*sdk.CallToolResult, error) {
	return t.change(ctx, in, func(files *sandboxes.Files, path string) (*sdk.CallToolResult, error) {
		info, err := statRegular(ctx, files, path)
		if err != nil {
			return nil, err
		}
		var content strings.Builder
		if err := files.ReadRange(ctx, path, 0, maxEdited+1, &content); err != nil {
			return nil, err
		} else if content.Len() > maxEdited {
			return nil, spec.Invalid("path", "%.200q is over %s; change it with a command", in.Path, bytesize.Format(maxEdited))
		}
		edited, line, err := replaceOnce(content.String(), in.Old, in.New)
		if err != nil {
			return nil, err
		}
		err = files.Write(ctx, sandbox.File{Path: path, Content: []byte(edited)}, new(info.Mode.Perm()))
		return answer(fmt.Sprintf("Replaced the text at line %d.", line)), err
	})
}

func (t *tools) deleteFile(ctx context.Context, in *arguments) (*sdk.CallToolResult, error) {
	return t.change(ctx, in, func(files *sandboxes.Files, path string) (*sdk.CallToolResult, error) {
		return answer("Deleted."), files.Remove(ctx, path, true)
	})
}

// statRegular refuses a link, since a write would replace the link and leave its target as it was.
func statRegular(ctx context.Context, files *sandboxes.Files, path string) (sandbox.FileInfo, error) {
	info, err := files.Stat(ctx, path)
	switch {
	case err != nil || info.Mode.IsRegular():
		return info, err
	case info.Mode&fs.ModeSymlink != 0:
		return info, spec.Invalid("path", "%.200q is a link to %.200q; name that file", path, info.Target)
	}
	return info, spec.Invalid("path", "%.200q is not a regular file", path)
}

// changing maps each sandbox in which a file is being changed to a channel that is closed afterwards.
// All calls for a sandbox come to one process, so this is enough to put them in order.
var changing sync.Map

// change makes one change at a time in a sandbox. Models send several edits of a file at once, and each must see the last.
func (t *tools) change(ctx context.Context, in *arguments, do func(*sandboxes.Files, string) (*sdk.CallToolResult, error)) (*sdk.CallToolResult, error) {
	files, path, err := t.openFiles(ctx, in)
	if err != nil {
		return nil, err
	}
	defer files.Close()
	done := make(chan struct{})
	defer close(done)
	for {
		other, busy := changing.LoadOrStore(in.Sandbox, done)
		if !busy {
			defer changing.Delete(in.Sandbox)
			return do(files, path)
		}
		select {
		case <-other.(chan struct{}):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// replaceOnce replaces the one occurrence of old, and returns the line where it began. Models
// write "\n" whatever a file has, so that stands for "\r\n" where the file's lines end so.
func replaceOnce(content, old, replacement string) (edited string, line int, _ error) {
	if old == "" {
		return "", 0, spec.Invalid("old", "is empty; write_file makes a whole file")
	}
	crlf := strings.Count(content, "\r\n")
	if crlf > 0 && (crlf == strings.Count(content, "\n") || !strings.Contains(content, old)) {
		toCRLF := strings.NewReplacer("\r\n", "\r\n", "\n", "\r\n")
		old, replacement = toCRLF.Replace(old), toCRLF.Replace(replacement)
	}
	lineOf := func(offset int) int { return 1 + strings.Count(content[:offset], "\n") }
	first, last := strings.Index(content, old), strings.LastIndex(content, old)
	switch {
	case first < 0:
		return "", 0, spec.Invalid("old", "has no match in the file, which is unchanged; it must be exact, white space included")
	case first != last:
		matches := max(2, strings.Count(content, old)) // Count leaves out those that overlap
		return "", 0, spec.Invalid("old", "has %d matches, from line %d to line %d, and the file is unchanged; include more of the text around the one that you mean",
			matches, lineOf(first), lineOf(last))
	}
	return content[:first] + replacement + content[first+len(old):], lineOf(first), nil
}
