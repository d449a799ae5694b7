package changeset

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func sh(t *testing.T, dir, script string) string {
	t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = dir
	said, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, said)
	}
	return string(said)
}

const (
	before = "umask 022; mkdir gone to-file; for name in changed deleted gone/a to-file/a to-folder; do echo old >$name; done; ln -s old link"
	after  = "umask 022; mkdir made to-folder; for name in added changed made/a to-file to-folder/a; do echo new >$name; done; ln -s new link"
	list   = "find . -printf '%p %M %l\\n' | sort; find . -type f | sort | xargs cat"
)

// example returns a set that turns a project from before into after, and how that should then be listed.
func example(t *testing.T) (set *Set, dir, want string) {
	dir, goal := t.TempDir(), t.TempDir()
	sh(t, dir, before)
	sh(t, goal, after)
	set, err := New(t.TempDir(), []Name{Name(dir)})
	must(t, err)
	observe := func(top string, name Name) State {
		project, err := OpenProject([]Name{Name(top)})
		must(t, err)
		defer project.Close()
		state, _, err := project.Observe(name, func(int64) bool { return true })
		must(t, err)
		return state
	}
	var entries []Entry
	for name := range strings.FieldsSeq("added changed deleted gone gone/a link made made/a to-file to-file/a to-folder to-folder/a") {
		entries = append(entries, Entry{Path: Name(name), Item: Name(name), Before: observe(dir, Name(name)), After: observe(goal, Name(name))})
	}
	_, _, err = set.Keep(strings.NewReader("new\n"), nil)
	must(t, errors.Join(err, set.Seal(entries)))
	return set, dir, sh(t, goal, list)
}

// begun is an apply whose files have been staged.
func begun(t *testing.T, set *Set) *transaction {
	project, err := OpenProject(set.Folders)
	must(t, err)
	t.Cleanup(project.Close)
	tx := &transaction{set: set, project: project, journal: &Journal{Phase: Applying, Round: applyRound, Planned: set.Entries}}
	must(t, errors.Join(set.writeJournal(tx.journal), tx.stage()))
	return tx
}

func TestAnApplyThatStopsAnywhereIsFinishedAndCanBeUndone(t *testing.T) {
	for done := 0; done <= 12; done++ {
		for _, halfWay := range []bool{false, true} {
			set, dir, want := example(t)
			original, tx := sh(t, dir, list), begun(t, set)
			tx.journal.Planned = set.Entries[:done]
			if tx.change(); halfWay && done < len(set.Entries) { // between its two renames
				_ = tx.moveAside(tx.project.tree, string(set.Entries[done].Path), set.Entries[done])
			}
			journal, err := set.Apply(nil)
			if got := sh(t, dir, list); err != nil || journal.Phase != Applied || journal.Outcome.Conflicts != nil || got != want {
				t.Fatalf("after %d steps: %v, %+v:\n%s", done, err, journal.Outcome, got)
			}
			if _, err = set.Undo(); err != nil || sh(t, dir, list) != original {
				t.Fatalf("after %d steps and an undo: %v:\n%s", done, err, sh(t, dir, list))
			}
		}
	}
}

func TestAnEditAfterTheLastCheckIsNotOverwritten(t *testing.T) {
	set, dir, _ := example(t)
	tx := begun(t, set)
	sh(t, dir, "for name in added changed deleted gone/mine; do echo mine >$name; done")
	must(t, tx.finish())
	if got := sh(t, dir, "cat added changed deleted gone/mine"); got != strings.Repeat("mine\n", 4) || len(tx.journal.Outcome.Conflicts) != 4 {
		t.Errorf("the files hold %q, and the conflicts are %v", got, tx.journal.Outcome.Conflicts)
	}
}

func TestAnUndoKeepsLaterWorkAndWhatAnOpenFileGot(t *testing.T) {
	set, dir, _ := example(t)
	held, err := os.OpenFile(filepath.Join(dir, "deleted"), os.O_WRONLY|os.O_APPEND, 0)
	must(t, err)
	defer held.Close()
	_, err = set.Apply(set.Entries)
	_, failure := held.WriteString("late\n")
	must(t, errors.Join(err, failure))
	sh(t, dir, "echo mine >changed")
	journal, err := set.Undo()
	if got := sh(t, dir, "cat changed deleted"); err != nil || got != "mine\nold\nlate\n" || len(journal.Outcome.Conflicts) != 1 {
		t.Errorf("the files hold %q, and the conflicts are %v: %v", got, journal.Outcome.Conflicts, err)
	}
}
