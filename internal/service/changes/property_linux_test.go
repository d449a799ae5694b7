package changes_test

import (
	_ "embed"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/glovebox/glovebox/internal/service/changes"
	"github.com/glovebox/glovebox/internal/testenv"
)

//go:embed testdata/edit.py
var editor string

const seeds = 20

func edits(kind string, seed, count int) []string {
	argv := []string{"/usr/bin/python3", "-S", "-c", editor, fmt.Sprint(kind, seed), fmt.Sprint(count)}
	if os.Geteuid() != 0 && kind != "user" {
		argv = append(argv, "plain")
	}
	return argv
}

func (f *fixture) copyOf(dir string) string {
	twin := f.folder()
	f.outside(dir, "cp", "-a", ".", twin)
	return twin
}

func TestRandomChangesArriveAsIfMadeDirectly(t *testing.T) {
	f := newFixture(t)
	for seed := range seeds {
		f.dir = f.folder()
		f.outside(f.dir, edits("start", seed, 60)...)
		before, direct, patched := f.tree(f.dir), f.copyOf(f.dir), f.copyOf(f.dir)
		f.outside(direct, edits("change", seed, 25)...)

		w := f.open()
		f.inside(w, edits("change", seed, 25)...)
		done := f.submit(w)
		f.wantTree(fmt.Sprint("seed ", seed, ", before the approval"), before)
		f.checkPatch(done, patched, direct)
		if outcome := f.approve(done); len(outcome.Details) > 0 {
			t.Fatalf("seed %d: %q", seed, outcome.Details)
		}
		f.wantTree(fmt.Sprint("seed ", seed, ", applied"), f.tree(direct))
		_, _, err := f.Undo(t.Context(), "", f.dir)
		f.must(err)
		f.wantTree(fmt.Sprint("seed ", seed, ", undone"), before)
	}
}

// checkPatch has git apply the patch, and compares what a patch can carry.
func (f *fixture) checkPatch(done *changes.Submission, dir, direct string) {
	f.t.Helper()
	set, err := f.Set(done.Approval)
	f.must(err)
	patch, err := os.Create(filepath.Join(f.t.TempDir(), "patch"))
	f.must(err)
	defer patch.Close()
	skipped, err := set.WritePatch(patch, set.Entries)
	if err != nil || skipped != nil {
		f.t.Fatalf("the patch lacks %q: %v", skipped, err)
	}
	f.outside(dir, "chmod", "-R", "u+w", ".")
	f.outside(dir, "find", ".", "-mindepth", "1", "-type", "d", "-empty", "-delete") // git does not replace a folder that holds only folders
	f.outside(dir, "git", "apply", patch.Name())
	asGitSees := func(dir string) map[string]string {
		tree := f.tree(dir)
		maps.DeleteFunc(tree, func(_, state string) bool { return state[0] == 'd' })
		for name, state := range tree {
			tree[name] = state[:1] + state[3:4] + state[10:]
		}
		return tree
	}
	if diff := cmp.Diff(asGitSees(direct), asGitSees(dir)); diff != "" {
		f.t.Fatalf("after git apply (-want +got):\n%s", diff)
	}
}

func TestNoEditOfTheUsersIsLost(t *testing.T) {
	f, conflicts := newFixture(t), 0
	for seed := range seeds {
		f.dir = f.folder()
		f.outside(f.dir, edits("start", seed, 60)...)
		before := f.tree(f.dir)
		w := f.open()
		f.inside(w, edits("change", seed, 25)...)
		f.outside(f.dir, edits("user", seed, seed%2*6)...) // while the sandbox ran
		done := f.submit(w)
		f.outside(f.dir, edits("user", -seed, seed%3*3)...) // while the approval waited
		edited := f.tree(f.dir)

		conflicts += len(f.approve(done).Details)
		after := f.tree(f.dir)
		for _, name := range slices.Concat(slices.Collect(maps.Keys(before)), slices.Collect(maps.Keys(edited))) {
			// A folder that the user removed may be needed again, and one that they only made may get the sandbox's files.
			remade := edited[name] == "" && strings.HasPrefix(after[name], "d")
			if edited[name] != before[name] && after[name] != edited[name] && !remade {
				t.Fatalf("seed %d: %q was %s; the user made it %q, and it is now %q", seed, name, before[name], edited[name], after[name])
			}
		}
	}
	if conflicts < seeds/2 {
		t.Errorf("only %d conflicts were named, so the edits hardly met", conflicts)
	}
}

func TestAsAPlainUser(t *testing.T) {
	const user = 54322
	testenv.RunAs(t, user, testenv.DelegatedGroups(t, user), "^Test(Random|NoEdit|Commits|Worktree|Locked|AHost)")
}
