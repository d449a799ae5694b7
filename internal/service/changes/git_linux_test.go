package changes_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/glovebox/glovebox/internal/sandboxtest"
)

const newRepository = `git init -q -b main; git config user.name Tester; git config user.email tester@example.com
	mkdir src; echo one >src/a; echo two >b; git add -A; git commit -qm first`

func newRepositoryFixture(t *testing.T) *fixture {
	f := newFixture(t)
	sandboxtest.NeedProgram(t, f.policy, "git")
	f.sh(newRepository)
	return f
}

func TestCommitsArriveWithoutHooksOrConfiguration(t *testing.T) {
	f := newRepositoryFixture(t)
	if done := f.change("touch b; git status; git log; git diff"); done.Approval != nil {
		t.Errorf("merely looking changed %s", listed(done))
	}
	config := f.sh("cat .git/config")
	w := f.open()
	f.inside(w, "sh", "-ec", `git mv src lib; git commit -qm second; git tag v1; git gc -q; git checkout -qb topic/x; echo three >c; git add c; git commit -qm third
		echo 'touch ran' >.git/hooks/post-checkout; chmod +x .git/hooks/post-checkout; git config core.pager 'touch ran'`)
	f.sh("touch b; git status") // as an editor does, which rewrites the index
	done := f.submit(w)
	f.want(listed(done), "m:.git a:c a:lib/a d:src/a | .git/config .git/hooks")
	if shown := done.Review.Changes[0].Diff; !strings.Contains(shown, "git's log says: commit: third") || !strings.Contains(shown, "refs/heads/topic/x: nothing to ") {
		t.Errorf("of git, the review shows:\n%s", shown)
	}
	f.want(strings.Join(f.approve(done).Details, ""), "")
	f.want(f.sh("git fsck --strict; git status --short; git log --format=%s%d; git checkout -q main; git checkout -q topic/x; ls"), "third (HEAD -> topic/x)\nsecond (tag: v1, main)\nfirst\nb\nc\nlib")
	f.want(f.sh("cat .git/config"), strings.TrimSpace(config))
}

func TestCommitsCanBeUndone(t *testing.T) {
	f := newRepositoryFixture(t)
	f.approve(f.change("echo more >>b; git commit -qam second"))
	f.sh("git status")
	_, outcome, err := f.Undo(t.Context(), "", filepath.Join(f.dir, "src"))
	f.must(err)
	f.want(outcome.Summary+"\n"+f.sh("git status --short; git log --format=%s; cat b"), "2 changes undone\nfirst\ntwo")
}

func TestCommitsOfTheUsersAreNeverLost(t *testing.T) {
	for _, then := range []string{"true", "git gc -q"} {
		f := newRepositoryFixture(t)
		done := f.change("echo inside >c; git add c; git commit -qm inside; git gc -q --prune=now")
		f.sh("git commit -q --allow-empty -m outside; " + then)
		details := strings.Join(f.approve(done).Details, "\n")
		if !strings.HasPrefix(details, "conflict: .git: git was used outside") {
			t.Errorf("the outcome is %q", details)
		}
		f.want(f.sh("git log --format=%s; git status --short; git fsck --no-dangling"), "outside\nfirst\n?? c")
	}
	f := newRepositoryFixture(t)
	w := f.open()
	f.inside(w, "git", "commit", "-q", "--allow-empty", "-m", "inside")
	f.sh("git commit -q --allow-empty -m outside")
	_, tip, _ := strings.Cut(strings.Join(f.approve(f.submit(w)).Details, ""), "the sandbox's main is the commit ")
	f.want(f.sh("git log -1 --format=%s; git log -1 --format=%s "+tip), "outside\ninside")
}

func TestCommitsCannotHideWhatTheyHold(t *testing.T) {
	f := newRepositoryFixture(t)
	// The commit has other files than the folder, and the index tells git to overlook that.
	done := f.change(`echo unseen >b; touch .envrc; git add -A; git commit -qm second; git update-index --assume-unchanged b; git update-index --skip-worktree .envrc; echo two >b; rm .envrc`)
	if f.want(listed(done), "m:.git |"); !strings.Contains(done.Review.Changes[0].Note, `".envrc" is staged or committed`) {
		t.Errorf("the note is %q", done.Review.Changes[0].Note)
	}
	f.approve(done)
	f.want(f.sh("git status --short"), "D .envrc\n M b")
	f.want(listed(f.change("git commit -qam third; git update-index --split-index")), "| .git")
}

func TestCommitsInANewRepositoryArriveToo(t *testing.T) {
	f := newFixture(t)
	sandboxtest.NeedProgram(t, f.policy, "git")
	before := f.tree(f.dir)
	f.approve(f.change(newRepository))
	f.want(f.sh("git fsck --strict; git status --short; git log --format=%s; test ! -e .git/config"), "first")
	_, _, err := f.Undo(t.Context(), "", f.dir)
	f.must(err)
	f.wantTree("undone", before)
}

func TestWorktreesAndSubmodulesWorkAsOutside(t *testing.T) {
	f := newRepositoryFixture(t)
	main, linked, library := f.dir, f.folder(), f.copyOf(f.dir)
	f.outside(main, "git", "worktree", "add", "-q", "-b", "topic", linked)
	f.outside(main, "git", "-c", "protocol.file.allow=always", "submodule", "add", "-q", library, "library")
	f.sh("git commit -qm library; git -C library config user.name Tester; git -C library config user.email tester@example.com; echo canary >private")

	f.dir = linked
	done := f.change(`test "$(git branch --show-current)" = topic; test ! -e "$(git rev-parse --git-common-dir)/../private"
		echo more >>b; git commit -qam linked; cd "$(git rev-parse --git-common-dir)"; echo 'ref: refs/heads/topic' >HEAD`)
	f.want(listed(done), "m:.git m:b | .git/HEAD")
	f.approve(done)
	f.want(f.sh("git status --short; git log -1 --format=%s"), "linked")

	f.dir = main
	f.approve(f.change("git worktree prune; git -C library commit -q --allow-empty -m above"))
	f.dir = filepath.Join(main, "library")
	f.approve(f.change("git commit -q --allow-empty -m within"))
	f.want(f.sh("git log -2 --format=%s; git -C .. branch --show-current; git -C .. worktree list | wc -l"), "within\nabove\nmain\n2")
}

func TestWorktreeFileCannotNameAnotherFolder(t *testing.T) {
	f := newRepositoryFixture(t)
	victim := f.dir
	f.outside(victim, "git", "worktree", "add", "-q", "--detach", f.folder())
	ids, _ := filepath.Glob(filepath.Join(victim, ".git", "worktrees", "*"))
	f.dir = f.folder()
	for _, target := range []string{victim + "/.git", ids[0], "."} {
		f.must(os.WriteFile(filepath.Join(f.dir, ".git"), []byte("gitdir: "+target+"\n"), 0o644))
		if shown := f.open().Project.Folders; len(shown) != 1 {
			t.Errorf("%s has %q shown", target, shown)
		}
	}
}

func TestRebaseCanBeFinishedInsideButNotBegunThere(t *testing.T) {
	f := newRepositoryFixture(t)
	f.sh("git checkout -qb topic; echo topic >b; git commit -qam topic; git checkout -q main; echo main >b; git commit -qam main")
	done := f.change("! git rebase topic")
	f.want(listed(done), "m:.git m:b | .git/REBASE_HEAD .git/rebase-merge")
	f.approve(done)
	f.want(f.sh("git checkout -qf main; git status --short; cat b"), "main")

	f.sh("! git rebase topic")
	f.approve(f.change("echo both >b; git add b; GIT_EDITOR=true git rebase --continue"))
	f.want(f.sh("git status"), "On branch main\nnothing to commit, working tree clean")
}
