package changeset

import (
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

// Phase is how far a set has come.
type Phase string

// The phases, in order. An undo can be repeated, for the files that were conflicts at first.
const (
	Waiting  Phase = ""
	Applying Phase = "applying"
	Applied  Phase = "applied"
	Undoing  Phase = "undoing"
	Undone   Phase = "undone"
)

// Journal says what is being done to the project, or has been. It is on disk before any of that is.
type Journal struct {
	Phase Phase     `json:"phase"`
	At    time.Time `json:"at"`
	// Planned is set until all of it has been tried. After a crash it is tried again.
	Planned []Entry `json:"planned,omitempty"`
	// Done lists the entries that the apply put into the project.
	Done []Entry `json:"done,omitempty"`
	// Outcome is that of the latest apply or undo.
	Outcome Outcome `json:"outcome"`
	// Round counts them, and names what each has replaced.
	Round int `json:"round"`
}

// Outcome is what came of an apply or an undo.
type Outcome struct {
	// Items counts those that were changed, as a reviewer saw them.
	Items     int        `json:"items"`
	Conflicts []Conflict `json:"conflicts,omitempty"`
}

// Conflict is a path that was left as the user has it.
type Conflict struct {
	Path Name   `json:"path"`
	Why  string `json:"why"`
	// Kept is a file of the set with the version that was not put there, if that is a file.
	Kept string `json:"kept,omitempty"`
}

// ReadJournal returns that of the set in a folder.
func ReadJournal(dir string) (j Journal, _ error) {
	text, err := os.ReadFile(filepath.Join(dir, journalFile))
	if errors.Is(err, fs.ErrNotExist) {
		return j, nil
	}
	err = cmp.Or(err, json.Unmarshal(text, &j))
	return j, err
}

func (s *Set) writeJournal(j *Journal) error {
	j.At = time.Now()
	text, err := json.Marshal(j)
	if err != nil {
		return err
	}
	return WriteWhole(filepath.Join(s.dir, journalFile), text, true)
}
