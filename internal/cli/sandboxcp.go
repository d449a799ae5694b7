package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/glovebox/glovebox/internal/cli/filecopy"
	"github.com/glovebox/glovebox/internal/cli/remote"
	"github.com/glovebox/glovebox/internal/spec"
)

func (g *sandboxGroup) cp() *cobra.Command {
	return &cobra.Command{
		Use: "cp SOURCE DESTINATION", Short: "Copy a file or a folder into a sandbox, or out of one", Args: exactly(2),
		Long: `Copy a file or a folder, with its modes and links. One side is ID:PATH, where PATH
is relative to /workspace, or to the home if it starts with ~/. If the destination
is a folder, the source goes into it; FOLDER/. copies only what the folder holds.
On the way out, a link that leads out of the copied folder is left behind.`,
		Example: `  glovebox sandbox cp ./app $ID:
  glovebox sandbox cp $ID:app/dist ./site`,
		RunE: func(cmd *cobra.Command, args []string) error {
			from, errFrom := parseRemotePath(args[0])
			to, errTo := parseRemotePath(args[1])
			switch err := cmp.Or(errFrom, errTo); {
			case err != nil:
				return err
			case (from == nil) == (to == nil):
				return errors.New("one side, and only one, must be in a sandbox, written as ID:PATH")
			case to != nil:
				return g.copyIn(cmd.Context(), args[0], *to, args[1])
			}
			return g.copyOut(cmd.Context(), *from, args[0], args[1])
		},
	}
}

func (g *sandboxGroup) rm() *cobra.Command {
	var recursive bool
	cmd := &cobra.Command{
		Use: "rm ID:PATH", Short: "Delete a file or a folder in a sandbox, even if its disk is full", Args: exactly(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			file, err := parseRemotePath(args[0])
			if err != nil {
				return err
			} else if file == nil {
				return errors.New("name a file in a sandbox, as ID:PATH")
			}
			return g.client.Call(cmd.Context(), http.MethodDelete, file.route("recursive", strconv.FormatBool(recursive)), nil, nil)
		},
	}
	cmd.Flags().BoolVarP(&recursive, "recursive", "r", false, "delete a folder with all that is in it")
	return cmd
}

// remotePath is a clean path below the workspace or the home. The folder itself is ".".
type remotePath struct {
	sandbox, name string
	home          bool
}

// parseRemotePath returns nil for a path of this machine.
func parseRemotePath(text string) (*remotePath, error) {
	id, name, found := strings.Cut(text, ":")
	if !found || !strings.HasPrefix(id, "sbx_") {
		return nil, nil
	}
	if name == "~" || strings.HasPrefix(name, "~/") {
		name = spec.Home + name[1:]
	} else if !path.IsAbs(name) {
		name = spec.Workspace + "/" + name
	}
	for _, top := range []string{spec.Workspace, spec.Home} {
		if below, found := strings.CutPrefix(path.Clean(name)+"/", top+"/"); found {
			return &remotePath{id, path.Clean(below), top == spec.Home}, checkSandboxID(id)
		}
	}
	return nil, fmt.Errorf("%s is outside %s and the home; for other files, use sandbox exec with cat or tar", path.Clean(name), spec.Workspace)
}

// route returns the address of the file, with a query of one parameter if name is set.
func (p remotePath) route(name, value string) string {
	u, query := url.URL{Path: sandboxPath(p.sandbox) + "/files/"}, url.Values{}
	if p.name != "." {
		u.Path += p.name
	}
	if p.home {
		query.Set("in", "home")
	}
	if name != "" {
		query.Set(name, value)
	}
	u.RawQuery = query.Encode()
	return u.String()
}

type remoteInfo struct {
	Kind, Mode, Target string
	ModifiedAt         time.Time `json:"modified_at"`
}

func (g *sandboxGroup) stat(ctx context.Context, p remotePath) (info remoteInfo, err error) {
	err = g.client.Call(ctx, http.MethodGet, p.route("stat", "true"), nil, &info)
	return info, err
}

// copyIn also takes the destination as it was typed.
func (g *sandboxGroup) copyIn(ctx context.Context, from string, to remotePath, typed string) error {
	source, err := os.Stat(from)
	if err != nil {
		return err
	}
	switch there, err := g.stat(ctx, to); {
	case err != nil && !remote.IsNotFound(err):
		return err
	case there.Kind == "folder" || (!source.IsDir() && strings.HasSuffix(typed, "/")):
		if name := filepath.Base(from); filepath.IsLocal(name) {
			to.name = path.Join(to.name, name)
		}
	}
	route, contentType := to.route("mode", fmt.Sprintf("%04o", source.Mode().Perm())), "application/octet-stream"
	var content io.ReadCloser
	if source.IsDir() {
		route, contentType = to.route("tar", "true"), "application/x-tar"
		archive, packed := io.Pipe()
		go func() { packed.CloseWithError(filecopy.Pack(packed, from, noteSkipped)) }()
		content = archive
	} else if content, err = os.Open(from); err != nil {
		return err
	}
	defer content.Close()
	answer, err := g.client.Send(ctx, http.MethodPut, route, contentType, content)
	if unreadable, ok := errors.AsType[*fs.PathError](err); ok {
		return unreadable
	} else if err != nil {
		return err
	}
	return answer.Close()
}

// copyOut also takes the source as it was typed. No name at the top comes from the sandbox.
func (g *sandboxGroup) copyOut(ctx context.Context, from remotePath, typed, to string) error {
	info, err := g.stat(ctx, from)
	if err != nil {
		return err
	}
	route := from.route("", "")
	switch info.Kind {
	case "folder":
		route = from.route("tar", "true")
	case "link":
		return fmt.Errorf("%s is a link to %s; copy that instead", from.name, info.Target)
	}
	folder, name := to, path.Base(from.name)
	if there, err := os.Stat(to); err != nil || !there.IsDir() {
		if there, err := os.Lstat(to); err == nil && (info.Kind == "folder" || !there.Mode().IsRegular()) {
			return fmt.Errorf("%s exists, and is not something that a %s can replace", to, info.Kind)
		} else if info.Kind != "folder" && strings.HasSuffix(filepath.ToSlash(to), "/") {
			return fmt.Errorf("there is no folder %s", to)
		}
		folder, name = filepath.Dir(filepath.Clean(to)), filepath.Base(to)
	} else if strings.HasSuffix(typed, "/.") {
		name = "."
	}
	root, err := os.OpenRoot(folder)
	if err != nil {
		return err
	}
	defer root.Close()
	content, err := g.client.Send(ctx, http.MethodGet, route, "", nil)
	if err != nil {
		return err
	}
	defer content.Close()
	mode, _ := strconv.ParseUint(info.Mode, 8, 32) // the server writes it, not the sandbox
	if info.Kind == "folder" {
		return filecopy.Unpack(root, name, fs.FileMode(mode), content, noteSkipped)
	}
	return filecopy.WriteFile(root, name, fs.FileMode(mode), info.ModifiedAt, content)
}

func noteSkipped(name, why string) { note("%s was not copied: %s", name, why) }
