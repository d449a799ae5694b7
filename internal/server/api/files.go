package api

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"path"
	"reflect"
	"slices"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/service/runs"
	"github.com/glovebox/glovebox/internal/service/sandboxes"
	"github.com/glovebox/glovebox/internal/spec"
	"github.com/glovebox/glovebox/sandbox"
)

func (s *Server) fileRoutes() {
	const file = "/v1/sandboxes/{id}/files/{path...}"
	with := func(more ...*huma.Param) []*huma.Param {
		in := queryParameter("in", "string", "What the path is relative to. An empty path is that folder itself.")
		in.Schema.Enum, in.Schema.Default = []any{"workspace", "home"}, "workspace"
		return slices.Concat(pathParameters("id", "path"), []*huma.Param{in}, more)
	}
	done := func(text string) map[string]*huma.Response {
		return map[string]*huma.Response{"204": {Description: text}}
	}

	get := downloadOperation("get-sandbox-file", file, "Download a file or a tree of a kept sandbox, or describe one")
	get.Parameters = with(
		queryParameter("stat", "boolean", "Describe what is at the path."),
		queryParameter("list", "boolean", "List the folder."),
		queryParameter("tar", "boolean", "Download all below the folder as a tar archive."),
		&huma.Param{Name: "Range", In: "header", Schema: &huma.Schema{Type: "string"}, Description: "One range of a file's bytes."})
	get.Responses["206"] = &huma.Response{Description: "The range", Content: maps.Clone(get.Responses["200"].Content)}
	schemas := s.api.OpenAPI().Components.Schemas
	schemas.Schema(reflect.TypeFor[folderListing](), true, "")
	get.Description = "With `stat` the answer is a FileEntry in JSON, and with `list` a FolderListing."
	s.rawRoute(store.RoleRun, get, s.getSandboxFile)

	s.rawRoute(store.RoleRun, huma.Operation{
		OperationID: "put-sandbox-file", Method: http.MethodPut, Path: file, Summary: "Store a file, a tree or a folder in a kept sandbox",
		Parameters: with(
			queryParameter("mode", "string", "Permissions, in octal. A file has 0644 without it, and a folder 0755."),
			queryParameter("tar", "boolean", "Unpack the body, a tar archive, below the path."),
			queryParameter("folder", "boolean", "Make a folder.")),
		RequestBody: &huma.RequestBody{Content: binaryContent("application/octet-stream")}, Responses: done("Stored"),
	}, s.putSandboxFile)
	s.rawRoute(store.RoleRun, huma.Operation{
		OperationID: "change-sandbox-file", Method: http.MethodPatch, Path: file, Summary: "Move a file or a folder, or change its permissions",
		Parameters: with(), RequestBody: &huma.RequestBody{Required: true, Content: content[fileChange](s, "application/json")}, Responses: done("Changed"),
	}, s.changeSandboxFile)
	s.rawRoute(store.RoleRun, huma.Operation{
		OperationID: "delete-sandbox-file", Method: http.MethodDelete, Path: file, Summary: "Delete a file or a folder",
		Parameters: with(queryParameter("recursive", "boolean", "Delete a folder with all that is in it.")), Responses: done("Deleted"),
	}, s.deleteSandboxFile)
	route(s, store.RoleRun, huma.Operation{OperationID: "list-sandbox-files", Method: http.MethodGet, Path: "/v1/sandboxes/{id}/files",
		Summary: "List the files of a kept sandbox"}, s.listSandboxFiles)
}

// withFiles calls use on the folder that a request names.
func (s *Server) withFiles(w http.ResponseWriter, r *http.Request, use func(ctx context.Context, files *sandboxes.Files, name string) error) error {
	in := cmp.Or(r.URL.Query().Get("in"), "workspace")
	if in != "workspace" && in != "home" {
		return &sandbox.RequestError{Field: "query.in", Reason: "must be workspace or home"}
	}
	files, err := s.Sandboxes.OpenFiles(r.Context(), runs.CallerOf(r.Context()), r.PathValue("id"), in == "home")
	if err != nil {
		return err
	}
	defer files.Close()
	for _, warning := range files.Warnings {
		w.Header().Add("Glovebox-Warning", warning)
	}
	return use(r.Context(), files, r.PathValue("path"))
}

type fileList struct {
	Files []listedFile `json:"files"`
}

type listedFile struct {
	Path string `json:"path"`
	Size int64  `json:"size"`
	MIME string `json:"mime"`
}

type fileListAnswer struct {
	Warnings []string `header:"Glovebox-Warning"`
	Body     fileList
}

func (s *Server) listSandboxFiles(ctx context.Context, in *byID) (*fileListAnswer, error) {
	files, err := s.Sandboxes.OpenFiles(ctx, runs.CallerOf(ctx), in.ID, false)
	if err != nil {
		return nil, err
	}
	defer files.Close()
	found, err := files.List(ctx)
	listed := []listedFile{}
	for _, f := range found {
		listed = append(listed, listedFile{f.Path, f.Size, f.MIME})
	}
	return &fileListAnswer{files.Warnings, fileList{listed}}, err
}

type folderListing struct {
	Entries []fileEntry `json:"entries"`
}

type fileEntry struct {
	Name       string    `json:"name"`
	Kind       string    `json:"kind" enum:"file,folder,link,other"`
	Size       int64     `json:"size" doc:"Zero for all but a file."`
	Mode       string    `json:"mode" example:"0644"`
	ModifiedAt time.Time `json:"modified_at"`
	Target     string    `json:"target,omitempty" doc:"Where a link leads."`
}

func entryOf(info sandbox.FileInfo) fileEntry {
	kind := cmp.Or(map[fs.FileMode]string{0: "file", fs.ModeDir: "folder", fs.ModeSymlink: "link"}[info.Mode.Type()], "other")
	// The code chooses the time, and JSON has none outside these years.
	modified := info.ModTime.UTC()
	if year := modified.Year(); year < 1 || year > 9999 {
		modified = time.Time{}
	}
	return fileEntry{info.Name, kind, info.Size, fmt.Sprintf("%04o", info.Mode.Perm()), modified, info.Target}
}

func (s *Server) getSandboxFile(w http.ResponseWriter, r *http.Request) error {
	form, err := queryChoice(r, "stat", "list", "tar")
	if err != nil {
		return err
	} else if form == "stat" || form == "list" {
		return s.describeSandboxFile(w, r, form == "list")
	}
	// The content waits in a spool. So its digest is in the audit chain before it leaves, a failure
	// half way is an error and not a short answer, and a slow client does not keep the sandbox running.
	download := s.Runs.NewSpool(runs.CallerOf(r.Context()))
	defer download.Close()
	var file sandbox.File
	answer := w
	err = s.withFiles(w, r, func(ctx context.Context, files *sandboxes.Files, name string) (err error) {
		if form == "tar" {
			file, err = sandboxes.Receive(path.Base(cmp.Or(name, "files"))+".tar", download.Save, func(to io.Writer) error { return files.ReadTree(ctx, name, to) })
			return err
		}
		file, answer, err = ReceiveFile(w, r, files, name, download.Save)
		return err
	})
	if err != nil {
		return err
	}
	if form == "" {
		w.Header().Set("Accept-Ranges", "bytes")
	}
	return s.sendFile(answer, r, file)
}

func (s *Server) describeSandboxFile(w http.ResponseWriter, r *http.Request, list bool) error {
	var answer any
	err := s.withFiles(w, r, func(ctx context.Context, files *sandboxes.Files, name string) error {
		if !list {
			info, err := files.Stat(ctx, name)
			answer = entryOf(info)
			return err
		}
		infos, err := files.ReadDir(ctx, name)
		entries := []fileEntry{}
		for _, info := range infos {
			entries = append(entries, entryOf(info))
		}
		answer = folderListing{entries}
		return err
	})
	if err == nil {
		writeJSON(w, http.StatusOK, "application/json", answer)
	}
	return err
}

func (s *Server) putSandboxFile(w http.ResponseWriter, r *http.Request) error {
	form, err := queryChoice(r, "tar", "folder")
	if err != nil {
		return err
	}
	mode, err := parseMode("query.mode", r.URL.Query().Get("mode"))
	if err != nil {
		return err
	} else if mode != nil && form == "tar" {
		return &sandbox.RequestError{Field: "query.mode", Reason: "does not go with tar, since an archive has its own modes"}
	}
	uploads := s.Runs.NewSpool(runs.CallerOf(r.Context()))
	defer uploads.Close()
	file, err := uploads.Add(r.PathValue("path"), Stream(r))
	if err != nil {
		return Unreadable(err)
	} else if form == "folder" && file.Size > 0 {
		return &sandbox.RequestError{Field: "body", Reason: "must be empty for a folder"}
	}
	return noContent(w, s.withFiles(w, r, func(ctx context.Context, files *sandboxes.Files, name string) error {
		switch form {
		case "tar":
			return files.WriteTree(ctx, name, file)
		case "folder":
			return files.Mkdir(ctx, name, *cmp.Or(mode, new(fs.FileMode(0o755))))
		}
		return files.Write(ctx, file, mode)
	}))
}

// parseMode returns nil for an empty text.
func parseMode(field, text string) (*fs.FileMode, error) {
	if text == "" {
		return nil, nil
	}
	mode, err := spec.ParseMode(field, text)
	return &mode, err
}

type fileChange struct {
	Mode string `json:"mode,omitempty" example:"0755"`
	Path string `json:"path,omitempty" doc:"The new path, relative to the same folder. A file that is there is replaced."`
}

func (s *Server) changeSandboxFile(w http.ResponseWriter, r *http.Request) error {
	var in fileChange
	if err := cmp.Or(checkQuery(r, "in"), readJSON(r, &in)); err != nil {
		return err
	} else if in == (fileChange{}) {
		return &sandbox.RequestError{Field: "body", Reason: "send mode, path or both"}
	}
	mode, err := parseMode("mode", in.Mode)
	if err != nil {
		return err
	}
	return noContent(w, s.withFiles(w, r, func(ctx context.Context, files *sandboxes.Files, name string) error {
		if in.Path != "" { // first, since it is the likelier to be refused
			if err := files.Move(ctx, name, in.Path); err != nil || mode == nil {
				return err
			}
		}
		return files.Chmod(ctx, cmp.Or(in.Path, name), *mode)
	}))
}

func (s *Server) deleteSandboxFile(w http.ResponseWriter, r *http.Request) error {
	recursive, err := queryFlag(r, "recursive")
	if err := cmp.Or(checkQuery(r, "in", "recursive"), err); err != nil {
		return err
	}
	return noContent(w, s.withFiles(w, r, func(ctx context.Context, files *sandboxes.Files, name string) error {
		return files.Remove(ctx, name, recursive)
	}))
}
