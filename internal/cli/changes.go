package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/glovebox/glovebox/internal/project/changeset"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/server"
	"github.com/glovebox/glovebox/internal/service/approval"
	"github.com/glovebox/glovebox/internal/service/changes"
	"github.com/glovebox/glovebox/internal/spec"
	"github.com/glovebox/glovebox/internal/termsafe"
)

// listedAtOnce bounds each list that is printed unasked.
const listedAtOnce = 20

// itemLine has a name in quotes unless it is plain, so that no name can pass for a note or for another line.
func itemLine(item changeset.Item) string {
	name := item.Path
	if termsafe.Line(name) != name || strings.ContainsAny(name, `()\`) && name[0] != '"' || strings.TrimSpace(name) != name {
		name = fmt.Sprintf("%q", name)
	}
	var notes []string
	if item.Added+item.Removed > 0 {
		notes = append(notes, fmt.Sprintf("+%d -%d", item.Added, item.Removed))
	}
	if notes = slices.DeleteFunc(append(notes, item.Note, item.LeftOut), func(note string) bool { return note == "" }); len(notes) > 0 {
		name += " (" + strings.Join(notes, "; ") + ")"
	}
	return termsafe.Line(fmt.Sprintf("%-8s %s", item.Kind, name))
}

// printChangeList lists a review's items: the first few or, in full, all with their lines behind a bar.
func printChangeList(w io.Writer, review changeset.Review, full bool) {
	list := func(items []changeset.Item, more int) {
		if !full && len(items) > listedAtOnce {
			items, more = items[:listedAtOnce], more+len(items)-listedAtOnce
		}
		for _, item := range items {
			fmt.Fprintln(w, "  "+itemLine(item))
			for line := range strings.Lines(item.Diff) {
				if full {
					fmt.Fprintln(w, "  | "+colourLine(w, termsafe.Text(showCR(strings.TrimSuffix(line, "\n")))))
				}
			}
		}
		if more > 0 {
			fmt.Fprintf(w, "  and %d more\n", more)
		}
	}
	if list(review.Changes, 0); len(review.LeftOut) > 0 {
		fmt.Fprintln(w, "Left out, unless taken in by name:")
		list(review.LeftOut, review.MoreLeftOut)
	}
}

// showCR writes the first half of a CRLF as git and editors do.
func showCR(line string) string {
	if text, found := strings.CutSuffix(line, "\r"); found {
		return text + "^M"
	}
	return line
}

func colourLine(w io.Writer, line string) string {
	colour := map[string]string{"+": "32", "-": "31", "@": "36"}[line[:min(len(line), 1)]]
	if file, ok := w.(*os.File); !ok || colour == "" || !isTerminal(file) || os.Getenv("NO_COLOR") != "" {
		return line
	}
	return "\x1b[" + colour + "m" + line + "\x1b[0m"
}

// printChanges is the part of printApproval that is particular to changes.
func printChanges(w io.Writer, a *approval.Approval, review changeset.Review) {
	fmt.Fprintln(w, "\nChanges")
	printChangeList(w, review, true)
	if chosen, err := changes.Chosen(a); err == nil && a.Edit != nil {
		fmt.Fprintln(w, "\nOf those, approved were")
		for _, change := range chosen {
			fmt.Fprintln(w, "  "+itemLine(changeset.Item{Change: spec.Change{Path: change.Path, Kind: change.Kind}}))
		}
	}
}

// choiceFlags leave changes out, and take in what is left out.
type choiceFlags struct{ include, exclude []string }

func (f *choiceFlags) register(cmd *cobra.Command) {
	cmd.Flags().StringArrayVar(&f.exclude, "exclude", nil, "of changes to a project, leave out this file or `folder`")
	cmd.Flags().StringArrayVar(&f.include, "include", nil, "of changes to a project, take in the file or `folder` that is left out under this name")
}

func (f *choiceFlags) given() bool { return len(f.include)+len(f.exclude) > 0 }

// choose takes paths as they are listed, relative to the project.
func (f *choiceFlags) choose(a *approval.Approval) ([]spec.Change, error) {
	review, err := changes.ReviewOf(a)
	if err != nil {
		return nil, err
	}
	clean := func(names []string) (cleaned []string) {
		for _, name := range names {
			name = path.Clean(strings.TrimPrefix(string(changeset.ParseName(name)), string(review.Folder)+"/"))
			cleaned = append(cleaned, changeset.Name(name).Text())
		}
		return cleaned
	}
	return changes.Choose(review, clean(f.include), clean(f.exclude))
}

// printPatch writes the changes that an approval stands for, or those that the flags choose.
func printPatch(s *server.Services, a *approval.Approval, choice *choiceFlags) error {
	set, err := s.Changes.Set(a)
	if err != nil {
		return err
	}
	chosen, err := changes.Chosen(a)
	if choice.given() {
		chosen, err = choice.choose(a)
	}
	if err != nil {
		return err
	}
	out, done := shield(os.Stdout)
	defer done()
	skipped, err := set.WritePatch(out, set.Select(chosen))
	for _, name := range skipped {
		note("the patch lacks %s, which you changed while the sandbox ran, or which holds secrets, is over 128 MiB, or is no longer at hand", name.Text())
	}
	if err == nil && len(skipped) > 0 {
		return exitCode(1)
	}
	return err
}

// settleChanges carries out a decision about changes, and says what came of it.
func settleChanges(ctx context.Context, s *server.Services, decided *approval.Approval) error {
	ctx = context.WithoutCancel(ctx)
	if _, err := s.Changes.Settle(ctx, decided.Owner.ID); err != nil || !decided.Granted() {
		return err
	}
	a, err := s.Approvals.Get(ctx, store.System(), decided.ID)
	switch {
	case err != nil:
		return err
	case a.Outcome == nil:
		note("the files are in another GLOVEBOX_HOME; the next Glovebox to run there applies them")
	case a.Outcome.Status == "failed":
		return errors.New(a.Outcome.Summary)
	default:
		noteOutcome(*a.Outcome, howToUndo(a.Outcome.Summary, a.ID))
	}
	return nil
}

func howToUndo(summary, id string) string {
	if strings.HasPrefix(summary, "0 ") {
		return ""
	}
	return "; to undo: glovebox undo " + id
}

func noteOutcome(outcome store.ApprovalOutcome, advice string) {
	for _, line := range outcome.Details {
		note("%s", line)
	}
	note("%s%s", outcome.Summary, advice)
}

func undoCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use: "undo [ID]", Short: "Put back what applying a sandbox's changes replaced", Args: cobra.MaximumNArgs(1),
		Long: `Put back what applying a sandbox's changes replaced. ID is that of the approval or
the run; without one, it is the latest apply to the project that you are in.
A file that has been changed since is named and left alone, and the exit status is then 1.`,
		RunE: withServices(a, func(ctx context.Context, s *server.Services, args []string) error {
			folder, outcome, err := s.Changes.Undo(ctx, strings.TrimSpace(cmp.Or(args...)), realPath("."))
			if err != nil {
				return fmt.Errorf("undo: %w", err)
			}
			if noteOutcome(outcome, " in "+folder); len(outcome.Details) > 0 {
				return exitCode(1)
			}
			return nil
		}),
	}
}
