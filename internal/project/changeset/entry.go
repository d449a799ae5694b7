// Package changeset keeps what a sandbox changed in a project, shows it to a reviewer,
// and applies it without losing any of the user's own work.
package changeset

import (
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/glovebox/glovebox/internal/spec"
)

// Name is a path or a link's target, which may be any bytes.
type Name string

// Text is the name itself where JSON can hold that, and otherwise the name in quotes.
func (n Name) Text() string {
	if text := string(n); utf8.ValidString(text) && !strings.HasPrefix(text, `"`) {
		return text
	}
	return strconv.Quote(string(n))
}

// ParseName undoes Text.
func ParseName(text string) Name {
	if plain, err := strconv.Unquote(text); err == nil && text[0] == '"' {
		return Name(plain)
	}
	return Name(text)
}

// MarshalText implements encoding.TextMarshaler.
func (n Name) MarshalText() ([]byte, error) { return []byte(n.Text()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (n *Name) UnmarshalText(text []byte) error {
	*n = ParseName(string(text))
	return nil
}

// Type is the kind of thing at a path.
type Type string

// The types. Other is a socket, a pipe or a device, which is never made, replaced or removed.
const (
	Absent Type = ""
	File   Type = "file"
	Link   Type = "link"
	Folder Type = "folder"
	Other  Type = "other"
)

// State is what is at a path.
type State struct {
	Type   Type      `json:"type,omitempty"`
	Mode   spec.Mode `json:"mode,omitempty"`
	Size   int64     `json:"size,omitempty"`
	Target Name      `json:"target,omitempty"`
	SHA256 string    `json:"sha256,omitempty"`
	// Changed stands in for the digest of a file of the user's that was not read: it is its ctime.
	Changed int64 `json:"changed,omitempty"`
	// Staged is set for git's index, which is the same as long as this is.
	Staged string `json:"staged,omitempty"`
}

// Same says whether nothing that counts differs.
func (s State) Same(other State) bool {
	return s == other || s.Staged != "" && s.Staged == other.Staged
}

// The reasons for which a change is left out.
const (
	Ignored      = "the project ignores it"
	Obeyed       = "a program outside the sandbox would obey it"
	ObeyedByGit  = "git outside the sandbox would obey it, and it is no part of a commit"
	Unfinished   = "git stopped half way, and the steps that are left can name commands; to give that up, use `git checkout -f BRANCH`"
	LeadsOut     = "it is a link that leads out of the folder"
	Secret       = "it would replace a file whose secrets were hidden from the sandbox"
	UnknownIndex = "git's index is in a form that cannot be checked"
	ReplaceRef   = "it has a new replace ref, by which git would show one commit in place of another"
	OtherFormat  = "the repository has another hash or store of branches now, and git cannot read it without its new config"
)

// Entry is one path that has changed.
type Entry struct {
	Path   Name  `json:"path"`
	Before State `json:"before,omitzero"`
	After  State `json:"after,omitzero"`
	// Written is when the sandbox last wrote to it.
	Written time.Time `json:"written,omitzero"`
	// Item is what a reviewer decides on: the path itself, a git folder, or the top of a tree that is left out.
	Item    Name   `json:"item"`
	LeftOut string `json:"left_out,omitempty"`
	// Implied marks a folder that is made or removed only along with what is in it.
	Implied bool `json:"implied,omitempty"`
	// Conflict says that the user changed it while the sandbox ran. It is never applied.
	Conflict bool `json:"conflict,omitempty"`
	// Git marks what is in a git folder.
	Git GitRole `json:"git,omitempty"`
	// Note is for the reviewer.
	Note string `json:"note,omitempty"`
}

// GitRole says how a file in a git folder is applied.
type GitRole string

// The roles.
const (
	// GitObject is only ever added, and first. An undo leaves it, since later commits may need it.
	GitObject GitRole = "object"
	// GitState is a branch, a log or the index. Those of one Item are applied together or not at all.
	GitState GitRole = "state"
)

func (e Entry) kind() string {
	switch {
	case e.Before.Type == Absent:
		return "added"
	case e.After.Type == Absent:
		return "deleted"
	}
	return "modified"
}
