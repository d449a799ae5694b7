package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/glovebox/glovebox/internal/bytesize"
	"github.com/glovebox/glovebox/internal/config"
	"github.com/glovebox/glovebox/internal/project/changeset"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/server"
	"github.com/glovebox/glovebox/internal/service/changes"
	"github.com/glovebox/glovebox/internal/service/runs"
	"github.com/glovebox/glovebox/internal/spec"
	"github.com/glovebox/glovebox/sandbox"
)

// projectFlags put a sandbox to work on a folder of the host.
type projectFlags struct {
	dir                    string
	direct, discard, cache bool
	keep, reveal           []string
	disk                   config.Size
}

func (f *projectFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.dir, "dir", "", "work on a copy-on-write view of this `folder`, and review the changes afterwards")
	flags.BoolVar(&f.direct, "direct", false, "with --dir, apply the changes unasked, but for the dangerous ones")
	flags.BoolVar(&f.discard, "discard", false, "with --dir, keep no change")
	flags.BoolVar(&f.cache, "cache", false, "with --dir, keep the sandbox's home, where builds have their caches, for this project's next run")
	flags.StringArrayVar(&f.keep, "keep", nil, "with --dir, keep this `folder` of the project in the cache, such as node_modules, and never apply it")
	flags.StringArrayVar(&f.reveal, "reveal", nil, "with --dir, show the files of this `pattern`, such as .env, although they may hold secrets")
	flags.Var(&f.disk, "disk", "with --dir, the limit on what is written to the project, the home and the cache (default 10g)")
}

// check refuses the flags that make no sense with --dir, or without it.
func (f *projectFlags) check(cmd *cobra.Command) error {
	given := cmd.Flags().Changed
	for _, name := range []string{"direct", "discard", "cache", "keep", "reveal", "disk"} {
		if given(name) && !given("dir") {
			return fmt.Errorf("--%s needs --dir", name)
		}
	}
	for _, name := range []string{"file", "read", "out"} {
		if given(name) && given("dir") {
			return fmt.Errorf("--%s does not go with --dir, whose folder is the workspace; --mount shows other files", name)
		}
	}
	if f.direct && f.discard {
		return errors.New("give --direct or --discard, not both")
	} else if given("dir") && f.dir == "" {
		return errors.New("--dir: name a folder; a full stop is the one that you are in")
	} else if !given("disk") {
		f.disk = changes.DefaultDisk
	}
	return nil
}

// open makes the view, and says what it hides.
func (f *projectFlags) open(ctx context.Context, s *server.Services, caller runs.Caller, policy sandbox.Policy) (*changes.Workspace, error) {
	setup := changes.Setup{Folder: expandHome(f.dir), Reveal: f.reveal, KeepHome: f.cache, Path: ownPath(expandHome(f.dir)), Terms: changes.Terms{
		Caller: caller, Mode: changes.Review, MaxDisk: int64(f.disk), MaxBytes: policy.Limits.Output, MaxFiles: policy.Limits.OutputFiles,
	}}
	if f.direct {
		setup.Mode = changes.Direct
	} else if f.discard {
		setup.Mode = changes.Discard
	}
	for _, name := range f.keep {
		setup.Keep = append(setup.Keep, path.Clean(filepath.ToSlash(name)))
	}
	for i, pattern := range setup.Reveal {
		if rest, found := strings.CutPrefix(pattern, "./"); found {
			setup.Reveal[i] = "/" + rest
		}
	}
	w, err := s.Changes.Open(ctx, setup)
	if err == nil && len(w.Hidden()) > 0 {
		note("hidden inside, as they may hold secrets: %s; --reveal NAME shows one", firstFew(w.Hidden(), ", "))
	}
	return w, err
}

// ownPath returns the folders of the user's PATH that lie in the project, as that of an activated virtual environment does.
func ownPath(dir string) (folders []string) {
	project := realPath(dir)
	for _, folder := range filepath.SplitList(os.Getenv("PATH")) {
		if resolved := realPath(folder); filepath.IsAbs(folder) && project != "" && spec.Within(resolved, project) {
			folders = append(folders, resolved)
		}
	}
	return folders
}

// realPath is empty if there is no such file.
func realPath(name string) string {
	absolute, _ := filepath.Abs(name)
	resolved, _ := filepath.EvalSymlinks(absolute)
	return resolved
}

func closeWorkspace(w *changes.Workspace) {
	if err := w.Close(); err != nil {
		note("remove the view of the project: %v", err)
	}
}

// executeOnProject is execute for a command with --dir.
func (f *runFlags) executeOnProject(ctx context.Context, s *server.Services, req runs.Request, policy sandbox.Policy) error {
	w, err := f.project.open(ctx, s, runs.Local("cli"), policy)
	if err != nil {
		return err
	}
	var done *changes.Submission
	var failure error
	req.Override, req.OnStart = s.Operator.OnProject(req.Override, w.Project, w.Disk), w.Begin
	req.OnEnd = func(ctx context.Context, run *store.Run) {
		if w.Mode() == changes.Discard && !f.json {
			return
		}
		// At a terminal, Ctrl-C goes to the command, which then ends with a signal's status.
		whole := (run.Status == sandbox.StatusOK || run.Status == sandbox.StatusError) && run.ExitCode <= 128 && !slices.Contains(run.LimitsReached, "disk")
		done, failure = w.Submit(ctx, changes.SubmitOptions{Ended: true, Ask: !whole,
			Context: map[string]any{"command": run.Request.Argv, "status": run.Status, "exit_code": run.ExitCode}})
		recordChanges(run, done, failure)
	}
	err = f.execute(ctx, s, req, func(run *store.Run) {
		if slices.Contains(run.LimitsReached, "disk") && !f.json {
			note("the run was stopped since it had written %s, or the disk is nearly full; raise the limit with --disk, or use `glovebox cache prune`", bytesize.Format(int64(f.project.disk)))
		}
	})
	closeWorkspace(w)
	switch {
	case failure != nil && err != nil && !errors.As(err, new(exitCode)): // there was no run to show
		return errors.Join(err, failure)
	case failure != nil && !f.json:
		return exitCode(exitFailed) // the run's warnings have said why
	case failure != nil:
		return failure
	case done != nil && !f.json:
		if failure := reportChanges(ctx, s, done); failure != nil {
			return failure
		}
	}
	if s.PruneIfDue(ctx); err == nil && done != nil && done.Outcome != nil && len(done.Outcome.Conflicts) > 0 {
		return exitCode(1)
	}
	return err
}

// recordChanges puts in a run's record what it changed.
func recordChanges(run *store.Run, done *changes.Submission, failure error) {
	if run.Changes = []spec.Change{}; failure != nil {
		run.Warnings = append(run.Warnings, failure.Error())
		return
	}
	run.Changes, run.LeftOut = changeset.Plain(done.Review.Changes), changeset.Plain(done.Review.LeftOut)
	if done.Approval != nil {
		run.Approval = done.Approval.ID
	} else if done.Outcome != nil {
		for _, change := range run.LeftOut {
			if change.LeftOut == changeset.Ignored {
				run.Changes = append(run.Changes, spec.Change{Path: change.Path, Kind: change.Kind})
			}
		}
		run.LeftOut = slices.DeleteFunc(run.LeftOut, func(change spec.Change) bool { return change.LeftOut == changeset.Ignored })
		run.Warnings = append(run.Warnings, changes.Describe(changeset.Applied, *done.Outcome).Details...)
	}
}

// reportChanges tells the user what a sandbox has changed and, if they are at the terminal, asks them about it.
func reportChanges(ctx context.Context, s *server.Services, done *changes.Submission) error {
	switch review := done.Review; {
	case done.Outcome != nil:
		for _, item := range review.LeftOut {
			if item.LeftOut != changeset.Ignored {
				note("left out %s: %s", item.Path, item.LeftOut)
			}
		}
		summary := changes.Describe(changeset.Applied, *done.Outcome).Summary
		note("%s%s", summary, howToUndo(summary, done.Set))
	case done.Approval == nil || done.Repeated:
	case changes.OnlyIgnored(review):
		note("only ignored files changed (%s); to take one in within the hour: glovebox approvals approve %s --include NAME", firstFew(paths(review.LeftOut), ", "), done.Approval.ID)
	default:
		printChangeList(os.Stderr, review, false)
		if decided, err := promptChanges(ctx, s, done.Approval, review); decided || err != nil {
			return err
		}
		note("%s. The changes wait for a person; see them with: glovebox approvals show %s", changeset.Summary(review.Changes), done.Approval.ID)
	}
	return nil
}

func paths(items []changeset.Item) (names []string) {
	for _, item := range items {
		names = append(names, item.Path)
	}
	return names
}
