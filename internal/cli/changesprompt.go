package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/glovebox/glovebox/internal/project/changeset"
	"github.com/glovebox/glovebox/internal/server"
	"github.com/glovebox/glovebox/internal/service/approval"
	"github.com/glovebox/glovebox/internal/service/runs"
)

// promptChanges asks about changes, if a person is at the terminal, and carries out the answer.
func promptChanges(ctx context.Context, s *server.Services, a *approval.Approval, review changeset.Review) (decided bool, _ error) {
	if !canAsk() || ctx.Err() != nil {
		return false, nil
	}
	discardTyped()
	d, answered := askAboutChanges(ctx, review)
	if !answered {
		return false, nil
	}
	d.Digest = a.Digest
	a, err := s.Approvals.Decide(ctx, runs.Local("cli"), a.ID, d)
	if tooLate(err) {
		note("%v", err)
		return true, nil
	} else if err != nil {
		return false, err
	} else if !a.Granted() {
		note("refused: the folder stays as it is")
	}
	return true, settleChanges(ctx, s, a)
}

func askAboutChanges(ctx context.Context, review changeset.Review) (d approval.Decision, answered bool) {
	items := slices.Concat(review.Changes, review.LeftOut)
	taken := make([]bool, len(items))
	for i := range review.Changes {
		taken[i] = true
	}
	for {
		var chosen []changeset.Item
		for i, item := range items {
			if taken[i] {
				chosen = append(chosen, item)
			}
		}
		answer, ok := askLine(ctx, changeset.Summary(chosen)+". Apply? [y]es [n]o [d]iff [c]hoose ")
		switch answer = strings.ToLower(strings.TrimSpace(answer)); {
		case !ok || answer == "l" || answer == "later":
			return d, false
		case answer == "n" || answer == "no":
			return approval.Decision{Verdict: approval.Refuse}, true
		case answer == "d" || answer == "diff":
			printChangeList(os.Stderr, review, true)
		case answer == "c" || answer == "choose":
			chooseItems(ctx, items, taken)
		case answer != "y" && answer != "yes":
			fmt.Fprintln(os.Stderr, "Type a letter and Enter. To decide later, type l.")
		case len(chosen) == 0:
			fmt.Fprintln(os.Stderr, "Nothing is chosen. Type c to take something in, or n.")
		case slices.Equal(chosen, review.Changes):
			return approval.Decision{Verdict: approval.Approve}, true
		default:
			d.Action, _ = json.Marshal(changeset.Plain(chosen)) // texts always encode
			d.Verdict = approval.Edit
			return d, true
		}
	}
}

// chooseItems lets the user switch items by their numbers or paths, until they type an empty line.
func chooseItems(ctx context.Context, items []changeset.Item, taken []bool) {
	for {
		for i, item := range items {
			fmt.Fprintf(os.Stderr, "%4d %s %s\n", i+1, map[bool]string{true: "[x]", false: "[ ]"}[taken[i]], itemLine(item))
		}
		line, _ := askLine(ctx, "Switch which? Type a path, or numbers such as 2 5-7. Enter ends: ")
		if line = strings.TrimSpace(line); line == "" {
			return
		} else if i := slices.IndexFunc(items, func(item changeset.Item) bool { return item.Path == line }); i >= 0 && strings.Trim(line, "0123456789 ,-") != "" {
			line = strconv.Itoa(i + 1)
		}
		for word := range strings.FieldsSeq(strings.ReplaceAll(line, ",", " ")) {
			from, to, isRange := strings.Cut(word, "-")
			first, _ := strconv.Atoi(from)
			last, _ := strconv.Atoi(to)
			if !isRange {
				last = first
			}
			if first < 1 || last < first || last > len(items) {
				note("%q is not in the list", word)
				continue
			}
			for i := first - 1; i < last; i++ {
				taken[i] = !taken[i]
			}
		}
	}
}
