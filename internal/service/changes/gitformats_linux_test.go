package changes_test

import (
	"strings"
	"testing"

	"github.com/glovebox/glovebox/internal/sandboxtest"
)

func TestCommitsArriveAfterGitMaintenance(t *testing.T) {
	f := newRepositoryFixture(t)
	// The first run packs the loose objects, and the second deletes them.
	done := f.change(`git commit -q --allow-empty -m second; git maintenance run --task=loose-objects
		git maintenance run --task=loose-objects --task=commit-graph --task=incremental-repack`)
	f.want(listed(done), "m:.git |")
	f.approve(done)
	f.want(f.sh("git fsck --strict; git log --format=%s"), "second\nfirst")
}

func TestPackingDoesNotBringAReplaceRefOut(t *testing.T) {
	f := newRepositoryFixture(t)
	f.sh("git commit -q --allow-empty -m second; git commit -q --allow-empty -m third")
	f.want(listed(f.change("git replace --graft HEAD; git pack-refs --all")), "| .git")

	f.sh("git replace --graft HEAD~") // the user's own is no reason to hold anything back
	for _, subject := range []string{"while loose", "while packed"} {
		f.approve(f.change("git commit -q --allow-empty -m '" + subject + "'; git pack-refs --all"))
		f.want(f.sh("git pack-refs --all; git log -1 --format=%s"), subject)
	}
}

func TestANewRepositoryKeepsItsFormatAndNoOtherSetting(t *testing.T) {
	f := newFixture(t)
	sandboxtest.NeedProgram(t, f.policy, "git")
	f.approve(f.change(strings.Replace(newRepository, "init", "init --object-format=sha256", 1)))
	f.want(f.sh("git fsck --strict; git status --short; git log --format=%s; git config -l"), "first\ncore.repositoryformatversion=1\nextensions.objectformat=sha256")

	// Without the new configuration, the rest would leave a repository that git cannot read.
	f.want(listed(f.change("rm -r .git src b; "+newRepository+"; git commit -q --allow-empty -m second")), "| .git/config .git .git/info")
}

func TestSubmodulesWorkInALinkedWorktreeAndWhenSparse(t *testing.T) {
	f := newRepositoryFixture(t)
	main, linked := f.dir, f.folder()
	f.outside(main, "git", "-c", "protocol.file.allow=always", "submodule", "add", "-q", f.copyOf(main), "library")
	f.sh("git commit -qm library; git -C library sparse-checkout set src")
	f.outside(main, "git", "worktree", "add", "-q", "-b", "topic", linked)
	f.outside(linked, "git", "-c", "protocol.file.allow=always", "submodule", "update", "-q", "--init")

	const commit = "git -c user.name=Tester -c user.email=tester@example.com commit -q --allow-empty -m inside"
	f.dir = linked
	f.approve(f.change("cd library; " + commit))
	f.want(f.sh("git -C library log -1 --format=%s"), "inside")

	f.dir = main + "/library"
	f.approve(f.change(commit))
	f.want(f.sh("git log -1 --format=%s"), "inside")
}

func TestABisectionAndASquashCanBeFinishedInside(t *testing.T) {
	f := newRepositoryFixture(t)
	f.sh("git checkout -qb topic; echo topic >b; git commit -qam topic; git checkout -q main; git merge -q --squash topic; git bisect start")
	done := f.change("git bisect reset; git commit -qm squashed")
	f.want(listed(done), "m:.git |")
	f.approve(done)
	f.want(f.sh("git status"), "On branch main\nnothing to commit, working tree clean")
}

func TestWhatAnyRepositoryOfTheProjectRunsIsLeftOut(t *testing.T) {
	f := newRepositoryFixture(t)
	f.sh(`git config include.path ../shared; git config -f shared core.hooksPath checks; git config filter.x.clean 'sh tidy.sh src'; touch tidy.sh
		git init -q nested; git -C nested config core.hooksPath checks; mkdir checks nested/checks`)
	f.want(listed(f.change("for name in checks/pre-commit nested/checks/pre-commit tidy.sh lefthook-local.toml src/a; do echo true >$name; done")),
		"m:src/a | checks lefthook-local.toml nested/checks tidy.sh")
}

func TestAWorktreesOwnCredentialsAreHidden(t *testing.T) {
	f := newRepositoryFixture(t)
	f.sh("git config extensions.worktreeConfig true; git config --worktree http.extraHeader 'Authorization: canary'")
	f.want(f.inside(f.open(), "sh", "-c", "git config -l | grep -c canary; true"), "0")
}

func TestOverlayMarksSetInsideAreNotTakenForTheKernels(t *testing.T) {
	f := newFixture(t)
	f.sh("mkdir d; echo one >d/a; echo two >d/b")
	w := f.open()
	f.inside(w, "python3", "-c", `import contextlib, os
os.chmod("d/a", 0o600) # with metacopy, the upper layer would not have its content
open("d/empty", "w").close()
for path, name, value in ("d", "opaque", b"y"), ("d/empty", "whiteout", b"y"), ("d/empty", "metacopy", b""), ("d/empty", "redirect", b"b"):
    with contextlib.suppress(OSError):
        os.setxattr(path, "user.overlay." + name, value)`)
	done := f.submit(w)
	f.want(listed(done), "m:d/a a:d/empty |")
	f.approve(done)
	f.want(f.sh("cat d/*"), "one\ntwo")
}
