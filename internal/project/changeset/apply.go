package changeset

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/glovebox/glovebox/internal/spec"
)

// ErrUntouched wraps a failure that came before anything in the project had changed.
var ErrUntouched = errors.New("nothing was changed")

// Apply puts entries of the set into the project, once. Called again, it finishes what a
// crash has cut off, whichever entries it is given, or else returns the first outcome.
func (s *Set) Apply(entries []Entry) (Journal, error) {
	j, err := ReadJournal(s.dir)
	if err != nil || j.Phase != Waiting {
		return s.resume(j, err)
	}
	return s.begin(j, Applying, entries)
}

// Undo puts back what Apply replaced, wherever the project still has what Apply left.
func (s *Set) Undo() (Journal, error) {
	j, err := s.resume(ReadJournal(s.dir))
	if err != nil {
		return j, err
	} else if j.Phase == Waiting {
		return j, errors.New("they have not been applied")
	}
	made := map[Name]bool{}
	var reversed []Entry
	for _, e := range j.Done {
		if made[e.Path] = e.Before.Type == Absent; e.Git == GitObject && !made[e.Item] {
			continue
		} else if e.Git == GitObject { // the whole repository is new
			e.Git = GitState
		}
		if e.Before, e.After = e.After, e.Before; e.After.Type == File {
			if e.After, err = s.describeReplaced(e); err != nil {
				return j, err
			}
		}
		reversed = append(reversed, e)
	}
	return s.begin(j, Undoing, reversed)
}

// describeReplaced reads the file that Apply took out, to which a program that had it open may have added since.
func (s *Set) describeReplaced(e Entry) (State, error) {
	name := filepath.Join(s.dir, replacedName(applyRound, e.Path))
	if e.After.Mode&0o400 == 0 {
		_ = os.Chmod(name, 0o400) // or opening it says why not
	}
	file, err := os.Open(name)
	if err != nil {
		return State{}, fmt.Errorf("read what %q was before: %w", e.Path, err)
	}
	defer file.Close()
	state := State{Type: File, Mode: e.After.Mode, Staged: e.After.Staged}
	state.SHA256, state.Size, err = copyAndHash(io.Discard, file)
	return state, err
}

const applyRound = 1

func (s *Set) begin(before Journal, phase Phase, entries []Entry) (Journal, error) {
	project, err := OpenProject(s.Folders)
	if err != nil {
		return before, fmt.Errorf("%w: %w", ErrUntouched, err)
	}
	defer project.Close()
	j := Journal{Phase: phase, Done: before.Done, Round: before.Round + 1}
	j.Planned, j.Outcome.Conflicts = s.plan(project, entries, phase)
	t := &transaction{set: s, project: project, journal: &j}
	if err := s.writeJournal(&j); err != nil {
		return before, fmt.Errorf("%w: %w", ErrUntouched, err)
	} else if err := t.stage(); err != nil {
		if failure := cmp.Or(t.clear(), s.writeJournal(&before)); failure != nil {
			return j, fmt.Errorf("%w; it is tried again at the next start (%w)", err, failure)
		}
		return before, fmt.Errorf("%w: %w", ErrUntouched, err)
	}
	err = t.finish()
	return j, err
}

// resume finishes what the journal says is under way, if anything.
func (s *Set) resume(j Journal, err error) (Journal, error) {
	if err != nil || j.Phase != Applying && j.Phase != Undoing {
		return j, err
	}
	project, err := OpenProject(s.Folders)
	if err != nil {
		return j, err
	}
	defer project.Close()
	t := &transaction{set: s, project: project, journal: &j}
	if j.Planned != nil {
		err = t.stage()
	}
	if err == nil {
		err = t.finish()
	}
	return j, err
}

const (
	changedMeanwhile = "it was changed outside the sandbox meanwhile"
	changedSince     = "it has been changed since"
)

// plan sorts entries into those that can be carried out and the conflicts, and drops those that already hold.
func (s *Set) plan(project *Project, entries []Entry, phase Phase) (planned []Entry, conflicts []Conflict) {
	why, blocked := map[Phase]string{Applying: changedMeanwhile, Undoing: changedSince}[phase], map[Name]bool{}
	for _, e := range entries {
		root, below := project.Locate(e.Path)
		done, now, _ := project.Holds(e.Path, e.After)
		if done || now.Mode.IsDir() && e.After.Type == Folder && e.Before.Type != Folder || e.Git == GitObject && root.Has(below) {
			continue
		}
		// Git holds a file's lock by making another beside it.
		if untouched, _, err := project.Holds(e.Path, e.Before); untouched && !e.Conflict && (e.Git != GitState || !root.Has(below+".lock")) {
			planned = append(planned, e)
		} else if e.Git == GitState && !e.Implied {
			blocked[e.Item] = true
		} else if err != nil {
			conflicts = append(conflicts, s.conflict(e, phase, err.Error()))
		} else if !e.Implied {
			conflicts = append(conflicts, s.conflict(e, phase, why))
		}
	}
	for _, item := range slices.Sorted(maps.Keys(blocked)) {
		text := "git was used outside the sandbox meanwhile, so the branches and the index stay as they are"
		if phase == Applying {
			text += s.branchTips(entries, item)
		}
		conflicts = append(conflicts, Conflict{Path: item, Why: text})
	}
	planned = slices.DeleteFunc(planned, func(e Entry) bool { return e.Git == GitState && blocked[e.Item] })
	return withLockedFolders(project, planned), conflicts
}

// source names the file of the set that has an entry's new content.
func source(e Entry, phase Phase) string {
	if phase == Undoing {
		return replacedName(applyRound, e.Path)
	}
	return contentName(e.After.SHA256)
}

func (s *Set) conflict(e Entry, phase Phase, why string) Conflict {
	c := Conflict{Path: e.Path, Why: why}
	if e.After.Type == File {
		c.Kept = filepath.Join(s.dir, source(e, phase))
	}
	return c
}

// branchTips says how to find commits whose objects arrive, but whose branches do not.
func (s *Set) branchTips(entries []Entry, item Name) (text string) {
	for _, e := range entries {
		branch, isBranch := strings.CutPrefix(string(e.Path), string(item)+"/refs/heads/")
		if isBranch && e.After.Type == File && e.After.Size < 100 && len(text) < 1000 {
			tip, _ := s.Content(e.After)
			text += fmt.Sprintf("; the sandbox's %s is the commit %s", branch, strings.TrimSpace(string(tip)))
		}
	}
	return text
}

const ownerAll = spec.Mode(0o700)

// withLockedFolders adds the read-only folders above the entries, which the sandbox must have opened and locked again.
func withLockedFolders(project *Project, entries []Entry) []Entry {
	seen := map[Name]bool{}
	for _, e := range entries {
		seen[e.Path] = true
	}
	for _, e := range entries {
		for above := range Above(e.Path) {
			if seen[above] {
				break
			}
			seen[above] = true
			if now, _, _ := project.Observe(above, func(int64) bool { return false }); now.Type == Folder && now.Mode&ownerAll != ownerAll {
				entries = append(entries, Entry{Path: above, Before: now, After: now, Implied: true})
			}
		}
	}
	slices.SortFunc(entries, func(a, b Entry) int { return cmp.Compare(a.Path, b.Path) })
	return entries
}
