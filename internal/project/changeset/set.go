package changeset

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/glovebox/glovebox/internal/spec"
)

// The contents of a set's folder.
const (
	manifestFile = "manifest.json"
	journalFile  = "journal.json"
	// filesFolder has contents, by their digests. replacedFolder has the very files that were taken out of the project.
	filesFolder, replacedFolder = "files", "replaced"
)

// Manifest is all that a sandbox changed. It is written once.
type Manifest struct {
	Folders []Name `json:"folders"`
	// Entries are in the order of their paths.
	Entries []Entry `json:"entries"`
}

// Set is a manifest and the contents that it names, in a folder of their own.
// Whoever applies or undoes it must keep other processes away meanwhile.
type Set struct {
	Manifest
	// Digest is that of the manifest's file.
	Digest string
	dir    string
}

// New starts a set in a folder. It can be loaded once it has been sealed.
func New(dir string, folders []Name) (*Set, error) {
	return &Set{Manifest: Manifest{Folders: folders}, dir: dir}, os.MkdirAll(filepath.Join(dir, filesFolder), 0o700)
}

// Load reads a set.
func Load(dir string) (*Set, error) {
	text, err := os.ReadFile(filepath.Join(dir, manifestFile))
	if err != nil {
		return nil, err
	}
	s := &Set{Digest: digestOf(text), dir: dir}
	return s, json.Unmarshal(text, &s.Manifest)
}

func digestOf(content []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(content)) }

// Seal writes the manifest.
func (s *Set) Seal(entries []Entry) error {
	s.Entries = slices.SortedFunc(slices.Values(entries), func(a, b Entry) int { return cmp.Compare(a.Path, b.Path) })
	text, err := json.Marshal(s.Manifest)
	if err != nil {
		return err
	}
	s.Digest = digestOf(text)
	return WriteWhole(filepath.Join(s.dir, manifestFile), text, false)
}

// WriteWhole replaces a file of Glovebox's own in one step. A durable one also outlasts a power cut.
func WriteWhole(name string, content []byte, durable bool) error {
	file, err := os.CreateTemp(filepath.Dir(name), ".part-")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	if _, err = file.Write(content); err == nil && durable {
		err = file.Sync()
	}
	if err := cmp.Or(err, file.Close()); err != nil {
		return err
	} else if err := os.Rename(file.Name(), name); err != nil || !durable {
		return err
	}
	return syncFile(filepath.Dir(name))
}

func syncFile(name string) error {
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	return cmp.Or(file.Sync(), file.Close())
}

func contentName(digest string) string { return path.Join(filesFolder, digest) }

// Keep stores content, and returns its digest and size. If link is set, it must give that very content a second name, which saves the copy.
func (s *Set) Keep(content io.Reader, link func(name string) error) (digest string, size int64, err error) {
	if link != nil {
		if digest, size, err = copyAndHash(io.Discard, content); err == nil {
			if err = link(filepath.Join(s.dir, contentName(digest))); errors.Is(err, fs.ErrExist) {
				err = nil
			}
		}
		return digest, size, err
	}
	file, err := os.CreateTemp(s.dir, ".part-")
	if err != nil {
		return "", 0, err
	}
	defer os.Remove(file.Name())
	digest, size, err = copyAndHash(file, content)
	if err := cmp.Or(err, file.Close()); err != nil {
		return "", 0, err
	}
	return digest, size, os.Rename(file.Name(), filepath.Join(s.dir, contentName(digest)))
}

// Content returns what Keep stored for a state, if it is still just that. A link's content is its target.
func (s *Set) Content(state State) ([]byte, error) {
	if state.Type != File {
		return []byte(state.Target), nil
	}
	var content bytes.Buffer
	err := s.copyContent(&content, contentName(state.SHA256), state)
	return content.Bytes(), err
}

func (s *Set) copyContent(to io.Writer, name string, state State) error {
	file, err := os.Open(filepath.Join(s.dir, name))
	if err != nil {
		return err
	}
	defer file.Close()
	if digest, _, err := copyAndHash(to, io.LimitReader(file, state.Size+1)); err != nil || digest == state.SHA256 {
		return err
	}
	return fmt.Errorf("%s is not the content that was reviewed", file.Name())
}

// DropIgnored frees the room of the contents that only ignored files have, unless they were conflicts.
func (s *Set) DropIgnored(outcome Outcome) {
	needed := map[string]bool{"": true}
	for _, conflict := range outcome.Conflicts {
		needed[filepath.Base(conflict.Kept)] = true
	}
	for _, e := range s.Entries {
		if e.LeftOut != Ignored {
			needed[e.Before.SHA256], needed[e.After.SHA256] = true, true
		}
	}
	for _, e := range s.Entries {
		if !needed[e.After.SHA256] {
			os.Remove(filepath.Join(s.dir, contentName(e.After.SHA256))) // it goes with the set at the latest
		}
	}
}

// Above yields the folders above a path, nearest first.
func Above(name Name) iter.Seq[Name] {
	return func(yield func(Name) bool) {
		for above := path.Dir(string(name)); above != "." && yield(Name(above)); {
			above = path.Dir(above)
		}
	}
}

// Select returns the entries that a list of changes stands for, with the folders that they imply.
// A change that has LeftOut set takes in what is left out at that path: a whole item, or a part of one.
func (s *Set) Select(changes []spec.Change) (chosen []Entry) {
	usual, taken := map[Name]bool{}, map[Name]bool{}
	for _, change := range changes {
		if change.LeftOut == "" {
			usual[ParseName(change.Path)] = true
		} else {
			taken[ParseName(change.Path)] = true
		}
	}
	picked, needed := map[Name]bool{}, map[Name]bool{}
	for _, e := range s.Entries {
		pick := usual[e.Item]
		if e.LeftOut != "" {
			pick = taken[e.Path]
			for above := range Above(e.Path) {
				pick = pick || taken[above] && len(above) >= len(e.Item)
			}
		}
		if pick && !e.Implied {
			picked[e.Path] = true
			for above := range Above(e.Path) {
				needed[above] = true
			}
		}
	}
	for _, e := range s.Entries {
		if picked[e.Path] || e.Implied && needed[e.Path] {
			chosen = append(chosen, e)
		}
	}
	return chosen
}
