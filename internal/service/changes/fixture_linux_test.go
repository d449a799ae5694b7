package changes_test

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/sandboxtest"
	"github.com/glovebox/glovebox/internal/service/approval"
	"github.com/glovebox/glovebox/internal/service/changes"
	"github.com/glovebox/glovebox/internal/testenv"
	"github.com/glovebox/glovebox/sandbox"
)

// fixture is a project, and all that it takes to change it from a real sandbox.
type fixture struct {
	t *testing.T
	*changes.Service
	runner *sandbox.Runner
	policy sandbox.Policy
	dir    string
}

var operator = store.Caller{ID: "local", Name: "operator", Role: store.RoleAdmin}

func newFixture(t *testing.T) *fixture {
	f := &fixture{t: t, runner: sandboxtest.Runner(t), policy: sandbox.Standard()}
	home := f.folder()
	db, err := store.Open(t.Context(), store.Options{Home: home})
	f.must(err)
	t.Cleanup(func() { db.Close() })
	f.Service = changes.New(changes.Options{Store: db, Approvals: approval.New(approval.Options{Store: db}), Home: home, Note: t.Logf})
	f.dir = f.folder()
	return f
}

// folder is a temporary one that can be removed whatever modes it comes to hold.
func (f *fixture) folder() string {
	top := f.t.TempDir()
	f.t.Cleanup(func() { _ = exec.Command("chmod", "-R", "u+rwX", top).Run() })
	dir := filepath.Join(top, "a project, é:")
	f.must(os.Mkdir(dir, 0o755))
	return dir
}

func (f *fixture) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

// outside runs a command of the test's own in a folder of the host.
func (f *fixture) outside(dir string, argv ...string) string {
	f.t.Helper()
	cmd := exec.Command(testenv.Program(f.t, argv[0]), argv[1:]...)
	cmd.Dir, cmd.Env = dir, []string{"PATH=/usr/bin:/bin", "GIT_CONFIG_NOSYSTEM=1", "GIT_CEILING_DIRECTORIES=" + filepath.Dir(dir)}
	said, err := cmd.CombinedOutput()
	if err != nil {
		f.t.Fatalf("%.100q: %v: %s", argv, err, said)
	}
	return string(said)
}

func (f *fixture) sh(script string) string {
	f.t.Helper()
	return f.outside(f.dir, "sh", "-ec", script)
}

func (f *fixture) open() *changes.Workspace {
	f.t.Helper()
	w, err := f.Open(f.t.Context(), changes.Setup{Folder: f.dir, Terms: changes.Terms{
		Caller: operator, Mode: changes.Review, MaxDisk: 1 << 30, MaxBytes: 1 << 30, MaxFiles: 10_000,
	}})
	f.must(err)
	f.t.Cleanup(func() { w.Close() })
	return w
}

func (f *fixture) inside(w *changes.Workspace, argv ...string) string {
	f.t.Helper()
	w.Begin("")
	result := sandboxtest.Run(f.t, f.runner, sandbox.Request{Argv: argv, Policy: f.policy, Project: w.Project, Disk: w.Disk})
	if result.Status != sandbox.StatusOK {
		f.t.Fatalf("%.100q ended as %s: %s %v %v", argv, result.Status, result.Stderr, result.Error, result.Warnings)
	}
	return result.Stdout
}

func (f *fixture) submit(w *changes.Workspace) *changes.Submission {
	f.t.Helper()
	done, err := w.Submit(f.t.Context(), changes.SubmitOptions{Ended: true})
	f.must(err)
	return done
}

// change runs a script in a view of its own, and submits what that did.
func (f *fixture) change(script string) *changes.Submission {
	f.t.Helper()
	w := f.open()
	f.inside(w, "sh", "-ec", script)
	return f.submit(w)
}

// approve applies a submission, and returns what came of it.
func (f *fixture) approve(done *changes.Submission) store.ApprovalOutcome {
	f.t.Helper()
	if done.Approval == nil {
		return store.ApprovalOutcome{}
	}
	_, err := f.Approvals.Decide(f.t.Context(), operator, done.Approval.ID, approval.Decision{Verdict: approval.Approve})
	f.must(err)
	a, err := f.Settle(f.t.Context(), done.Set)
	f.must(err)
	if a.Outcome == nil {
		f.t.Fatalf("approval %s has no outcome, and is %s", a.ID, a.Status)
	}
	return *a.Outcome
}

// tree describes all in a folder, by path.
func (f *fixture) tree(dir string) map[string]string {
	f.t.Helper()
	found := map[string]string{}
	f.must(filepath.WalkDir(dir, func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		content, _ := os.Readlink(name)
		if entry.Type().IsRegular() {
			bytes, _ := os.ReadFile(name)
			content = string(bytes)
		}
		found[strings.TrimPrefix(name, dir)] = fmt.Sprintf("%v %q", info.Mode(), content)
		return err
	}))
	return found
}

func (f *fixture) wantTree(what string, want map[string]string) {
	f.t.Helper()
	if diff := cmp.Diff(want, f.tree(f.dir)); diff != "" {
		f.t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

func (f *fixture) want(got, want string) {
	f.t.Helper()
	if strings.TrimSpace(got) != want {
		f.t.Errorf("got %q, want %q", got, want)
	}
}

// listed is a submission's items in one line: the changes, and after a bar those that are left out.
func listed(done *changes.Submission) string {
	var words []string
	for _, item := range done.Review.Changes {
		words = append(words, item.Kind[:1]+":"+item.Path)
	}
	words = append(words, "|")
	for _, item := range done.Review.LeftOut {
		words = append(words, item.Path)
	}
	return strings.Join(words, " ")
}
