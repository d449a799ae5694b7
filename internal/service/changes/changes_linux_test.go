package changes_test

import (
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/sandboxtest"
	"github.com/glovebox/glovebox/internal/service/approval"
	"github.com/glovebox/glovebox/internal/service/changes"
	"github.com/glovebox/glovebox/internal/testenv"
	"github.com/glovebox/glovebox/sandbox"
)

func TestEachEngineShowsTheFolderOrNamesOneThatCan(t *testing.T) {
	sandboxtest.Each(t, func(t *testing.T, _ *sandbox.Runner, policy sandbox.Policy) {
		f := newFixture(t)
		f.policy = policy
		f.sh("mkdir src; echo one >src/a; echo two >b; echo KEY=1 >.env; touch -d 2001-02-03 src/a src; chmod 600 b")
		w, before := f.open(), f.tree(f.dir)
		if policy.Engine == sandbox.Docker || policy.Engine == sandbox.GVisor && os.Geteuid() != 0 {
			_, err := f.runner.Run(t.Context(), sandbox.Request{Argv: []string{"true"}, Policy: policy, Project: w.Project, Disk: w.Disk})
			if !errors.As(err, new(*sandbox.RefusedError)) || !strings.Contains(err.Error(), "use the native") {
				t.Errorf("got %v", err)
			}
			return
		}
		f.want(f.inside(w, "python3", "-c", `import os, time
print(os.getcwd(), sorted(os.listdir()), time.gmtime(os.stat("src/a").st_mtime).tm_year, open("b").read().strip())
open("src/a", "a").write("more\n"); os.remove("b"); os.mkdir("new"); os.symlink("src", "link")`), f.dir+" ['b', 'src'] 2001 two")
		f.wantTree("before the approval", before)
		done := f.submit(w)
		f.want(listed(done), "d:b a:link a:new m:src/a |")
		f.want(f.approve(done).Summary, "4 changes applied")
		f.want(f.sh("cat link/a .env; ls -A"), "one\nmore\nKEY=1\n.env\nlink\nnew\nsrc")
	})
}

func TestRootLeavesTheFilesToTheProjectsOwner(t *testing.T) {
	testenv.Root(t)
	f := newFixture(t)
	f.sh("echo one >a; chmod 600 a; chown -R 54323:54324 .; echo canary >roots; chmod 600 roots")
	f.approve(f.change("echo two >>a; mkdir d; echo new >d/b; ln -s a l; chmod 6755 d/b; ! cat roots"))
	f.want(f.sh("stat -c %u:%g:%a a d d/b l"), "54323:54324:600\n54323:54324:755\n54323:54324:755\n54323:54324:777")
}

func TestAHostSocketOrPipeInTheFolderLeadsNowhere(t *testing.T) {
	f := newFixture(t)
	t.Chdir(f.dir) // a socket's full path could be too long
	listener, err := net.Listen("unix", "socket")
	f.must(errors.Join(err, syscall.Mkfifo("pipe", 0o666)))
	defer listener.Close()
	reader, err := os.OpenFile("pipe", os.O_RDONLY|syscall.O_NONBLOCK, 0)
	f.must(err)
	defer reader.Close()
	w := f.open()
	f.want(f.inside(w, "python3", "-c", `import os, socket
for way in (lambda: socket.socket(socket.AF_UNIX).connect("socket"), lambda: os.open("pipe", os.O_WRONLY | os.O_NONBLOCK)):
    try: print("open", way())
    except OSError as e: print(e.strerror)
os.remove("pipe"); os.mkfifo("new")`), "Connection refused\nNo such device or address")
	f.want(listed(f.submit(w)), "|")
}

func TestNoLinkLeadsAWriteOutOfTheFolder(t *testing.T) {
	f := newFixture(t)
	canary := f.folder()
	f.must(os.Symlink(canary, filepath.Join(f.dir, "old")))
	f.sh("mkdir later .vscode")
	// The user's own link is replaced by a folder; another folder becomes a link while the approval waits.
	done := f.change(`rm old; mkdir old; echo x >old/new; echo x >later/new; ln -s /tmp absolute; ln -s ../.. up; ln -s "$PWD/old" own
		mkdir -p env/bin; ln -s /usr/bin/python3 env/bin/python`)
	f.want(listed(done), "a:env/bin/python a:later/new m:old a:old/new a:own | absolute up")
	f.must(errors.Join(os.Remove(filepath.Join(f.dir, "later")), os.Symlink(canary, filepath.Join(f.dir, "later"))))
	_, err := f.Approvals.Decide(t.Context(), operator, done.Approval.ID, approval.Decision{Verdict: approval.Edit, Action: []byte(`[{"path": "old/new"}, {"path": "later/new"}]`)})
	f.must(err)
	a, err := f.Settle(t.Context(), done.Set)
	f.must(err)
	if len(a.Outcome.Details) != 2 || len(f.tree(canary)) != 1 {
		t.Errorf("the outcome is %v, and the folder outside holds %v", a.Outcome, f.tree(canary))
	}
}

func TestWhatAProgramOutsideWouldObeyIsLeftOut(t *testing.T) {
	f := newFixture(t)
	f.sh(`git init -q; mkdir tools agents hooks; ln -s agents .claude; git config core.hooksPath hooks; ln -s ../tools/check hooks/pre-push; touch tools/check`)
	f.want(listed(f.change(`mkdir -p .git/hooks .git/worktrees/w .git/modules/m/hooks .git/refs/replace .git/rebase-merge sub/.Idea .cursor .codex .vscode bare/objects deep/.git/hooks
		for name in .git/hooks/pre-commit .git/worktrees/w/config.worktree .git/modules/m/hooks/x .git/modules/m/HEAD .git/refs/replace/x .git/rebase-merge/git-rebase-todo \
			.git/objects/info/alternates .git/commondir .git/info/attributes sub/.git sub/.envrc sub/.Idea/x .cursor/x .codex/x .vscode/x .mcp.json agents/settings.json hooks/pre-commit \
			tools/check tools/other bare/HEAD deep/.git/config deep/.git/hooks/x; do echo x >>$name; done; echo >>.git/config`)),
		"a:bare/objects a:tools/other | .codex .cursor .git/commondir .git/config .git/hooks .git/info .git/modules .git/objects .git/rebase-merge .git/refs .git/worktrees .mcp.json .vscode "+
			"agents bare/HEAD deep/.git/config deep/.git/hooks hooks sub/.Idea sub/.envrc sub/.git tools/check")
}

func TestIgnoredFilesAreLeftOutUnlessTracked(t *testing.T) {
	f := newFixture(t)
	f.sh(`git init -q; printf '\357\273\277*.log\r\n\r\nbuild/\r\n!keep.log\r\n' >.gitignore; mkdir build; echo 1 >build/tracked; git add -f build/tracked; echo mine >.git/info/exclude`)
	f.want(listed(f.change(`mkdir -p new/cache; echo cache >new/.gitignore; : >.gitignore; for name in a.log keep.log build/out build/tracked mine new/cache/x; do echo x >>$name; done`)),
		"m:.gitignore m:build/tracked a:keep.log a:new/.gitignore | a.log build mine new/cache")
}

func TestHidingASecretIsNoChange(t *testing.T) {
	f := newFixture(t)
	f.sh(`git init -q; mkdir -p app/test .aws venv/.env; for name in .env .env.example app/.env.local app/test/fixture.pem app/tls.key .aws/credentials venv/.env/x; do echo canary >$name; done
		git add .env app/test; git remote add origin https://me:canary@example.com/x.git`)
	w := f.open()
	f.want(strings.Join(w.Hidden(), " "), ".aws/credentials .env app/.env.local app/tls.key the credentials in .git/config")
	f.want(f.inside(w, "sh", "-ec", "grep -rl canary . | sort; git status --short -uno; git add -A; git ls-files .env; rm -r app .aws"),
		"./.env.example\n./app/test/fixture.pem\n./venv/.env/x\nA  .env\nA  app/test/fixture.pem\n.env")
	done := f.submit(w)
	f.want(listed(done), "m:.git d:app/test/fixture.pem |")
	f.want(strings.Join(f.approve(done).Details, ""), "")
	f.want(f.sh("cat .env app/.env.local app/tls.key .aws/credentials | uniq -c; git ls-files -v .env"), "4 canary\nH .env")

	done = f.change("cp .env.example .env; echo new >>.env")
	if f.want(listed(done), "| .env"); strings.Contains(string(done.Approval.Bound), "canary") {
		t.Errorf("the approval shows the secret: %s", done.Approval.Bound)
	}
	f.sh("echo canary >venv/.env.new")
	f.want(f.inside(f.open(), "ls", "-A", "venv"), ".env")
}

func TestLockedAndVastFilesDoNotStopAReview(t *testing.T) {
	f := newFixture(t)
	done := f.change("mkdir -p locked/in; echo x >locked/in/file; chmod 0 locked/in/file locked/in locked; head -c 2000000 /dev/zero >large; printf 'a\\0b' >binary")
	f.want(done.Review.Changes[0].Note+"; "+done.Review.Changes[1].Note, "binary, 3B; too large to show, 1.907MiB")
	f.want(f.approve(done).Summary, "3 changes applied")
	f.want(f.sh("stat -c %a locked; chmod -R u+rwX locked; cat locked/in/file"), "0\nx")

	for _, script := range []string{"truncate -s 1T sparse", `python3 -c 'import os
for _ in range(21): os.mkdir("d" * 200); os.chdir("d" * 200)'`} {
		w := f.open()
		f.inside(w, "sh", "-ec", "echo small >small; "+script)
		if _, err := w.Submit(t.Context(), changes.SubmitOptions{Ended: true}); !errors.Is(err, changes.ErrTooLarge) || !strings.Contains(err.Error(), "the files stay") {
			t.Errorf("%s: got %v", script, err)
		}
	}
}

func TestOnlyWhatWasReviewedIsApplied(t *testing.T) {
	for file, want := range map[string]string{"files/*": "not the content that was reviewed", "manifest.json": "changed on disk"} {
		f := newFixture(t)
		done := f.change("echo reviewed >a; echo other >b")
		f.outside(filepath.Join(f.Home, "projects", "changes", done.Set), "sh", "-ec", "for name in "+file+"; do echo >>$name; done")
		_, err := f.Approvals.Decide(t.Context(), operator, done.Approval.ID, approval.Decision{Verdict: approval.Approve})
		f.must(errors.Join(err, f.Recover(t.Context())))
		a, err := f.Approvals.Get(t.Context(), operator, done.Approval.ID)
		f.must(err)
		if a.Outcome.Status != "failed" || !strings.Contains(a.Outcome.Summary, want) || len(f.tree(f.dir)) != 1 {
			t.Errorf("after a change to %s the outcome is %v, and the project holds %v", file, a.Outcome, f.tree(f.dir))
		}
	}
}

func TestOneViewCanBeSubmittedAgainAndAgain(t *testing.T) {
	f := newFixture(t)
	f.sh("echo 0 >a")
	w := f.open()
	submit := func(script string) *changes.Submission {
		f.inside(w, "sh", "-ec", script)
		done, err := w.Submit(t.Context(), changes.SubmitOptions{})
		f.must(err)
		return done
	}
	submit("echo 1 >a")
	second := submit("mkdir d; echo 1 >d/b; echo 1 >c")
	if first, err := f.Approvals.Get(t.Context(), operator, second.Previous.ID); err != nil || first.Status != store.ApprovalWithdrawn {
		t.Errorf("the first approval is %v: %v", first, err)
	}
	if again := submit("true"); !again.Repeated || again.Approval.ID != second.Approval.ID {
		t.Errorf("with nothing new, it gave %+v", again)
	}
	f.want(f.approve(second).Summary, "3 changes applied")
	f.sh("echo mine >c")
	third := submit("echo 2 >a; rm -r d")
	f.want(listed(third), "m:a d:d/b |")
	f.want(f.approve(third).Summary, "2 changes applied")
	f.want(f.sh("ls; cat a c"), "a\nc\n2\nmine")
}

func TestNoLinkOrSettingOfTheProjectsLeadsAroundThatList(t *testing.T) {
	f := newFixture(t)
	f.sh(`git init -q; mkdir -p .git/hooks scripts real .claude; ln -s ../../scripts/absent .git/hooks/post-merge; ln -s ../../scripts/middle .git/hooks/pre-commit
		ln -s ../real/end scripts/middle; ln -s ../shared.json .claude/settings.json; git config core.hooksPath tools/hooks
		git config --add include.path ../first; git config --add include.path ../second; git config includeIf.onbranch:x.path ../third`)
	f.want(listed(f.change("rm scripts/middle; ln -s real tools; touch scripts/absent scripts/middle scripts/other real/end shared.json first second third")),
		"a:scripts/other | first real/end scripts/absent scripts/middle second shared.json third tools")
}

func TestARepositoryInsideTheProjectKeepsItsOwnRules(t *testing.T) {
	f := newRepositoryFixture(t)
	f.sh("echo build >.gitignore; mkdir -p inner .ssh/keys; touch .ssh/keys/deploy; cd inner; touch .env ca.pem;" + newRepository)
	w := f.open()
	f.want(strings.Join(w.Hidden(), " "), ".ssh/keys/deploy inner/.env")
	f.want(f.inside(w, "sh", "-ec", "git -C inner status --short; mkdir -p build/library; cd build/library;"+newRepository), "")
	f.want(listed(f.submit(w)), "| build/library/.git/config build/library/.git/info build")
}

func TestAPatchNeverRemovesTheUsersOwnEdit(t *testing.T) {
	f := newFixture(t)
	f.sh("mkdir d; touch a d/old")
	w := f.open()
	f.inside(w, "sh", "-ec", "echo theirs >>a; rm -r d")
	f.sh("echo mine >>a; echo mine >d/new")
	set, err := f.Set(f.submit(w).Approval)
	f.must(err)
	var patch strings.Builder
	if skipped, err := set.WritePatch(&patch, set.Entries); err != nil || len(skipped) != 2 || strings.Contains(patch.String(), "mine") {
		t.Errorf("it passed over %q: %v:\n%s", skipped, err, &patch)
	}
}

func TestWorkThatIsCorrectedAfterARefusalIsAskedAgain(t *testing.T) {
	f := newFixture(t)
	w := f.open()
	f.inside(w, "touch", "good", "junk")
	first, err := w.Submit(t.Context(), changes.SubmitOptions{})
	f.must(err)
	_, err = f.Approvals.Decide(t.Context(), operator, first.Approval.ID, approval.Decision{Verdict: approval.Refuse})
	f.must(err)
	f.inside(w, "rm", "junk")
	f.want(f.approve(f.submit(w)).Summary, "1 change applied")
}
