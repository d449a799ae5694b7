package web

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/service/approval"
	"github.com/glovebox/glovebox/internal/service/runs"
	"github.com/glovebox/glovebox/internal/spec"
)

// showFile gives one of the input files that the approval of a held run is bound to.
func (s *site) showFile(w http.ResponseWriter, r *http.Request) error {
	_, a, err := s.openReview(r)
	if err != nil {
		return err
	}
	var bound struct{ Files []spec.File }
	if a.Owner.Kind == runs.ApprovalOwner {
		_ = json.Unmarshal(a.Bound, &bound) // what cannot be read has no files
	}
	path := r.URL.Query().Get("path")
	i := slices.IndexFunc(bound.Files, func(f spec.File) bool { return f.Path == path && f.SHA256 != "" })
	if i < 0 {
		return fmt.Errorf("file %.200q of %s: %w", path, a.ID, store.ErrNotFound)
	}
	content, err := s.Store.OpenBlob(r.Context(), bound.Files[i].SHA256)
	if err != nil {
		return err
	}
	defer content.Close()
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Content-Disposition", "attachment")
	w.Header().Set("Content-Length", strconv.FormatInt(bound.Files[i].Size, 10))
	_, _ = io.Copy(w, content) // after a failure the answer falls short of its length, which the browser notices
	return nil
}

// showLines gives the diff of a changed file for which the approval itself had no room.
func (s *site) showLines(w http.ResponseWriter, r *http.Request) error {
	_, a, err := s.openReview(r)
	if err != nil {
		return err
	}
	if a.Kind != approval.KindChanges {
		return fmt.Errorf("changes of %s: %w", a.ID, store.ErrNotFound)
	}
	set, err := s.Changes.Set(a)
	if err != nil {
		return err
	}
	return writeJSON(w, set.Lines(spec.Change{Path: r.URL.Query().Get("path"), LeftOut: r.URL.Query().Get("left_out")}))
}
