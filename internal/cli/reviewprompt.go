package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/glovebox/glovebox/internal/server"
	"github.com/glovebox/glovebox/internal/service/approval"
	"github.com/glovebox/glovebox/internal/service/runs"
	"github.com/glovebox/glovebox/sandbox"
)

// promptApproval shows an approval and asks for the decision, if a person is at
// the terminal. It reports whether the approval is closed, by them or by anyone.
func promptApproval(ctx context.Context, s *server.Services, id string) (closed bool, err error) {
	if !canAsk() {
		return false, nil
	}
	shown, err := s.Approvals.Get(ctx, runs.Local("cli"), id)
	if err != nil || approval.CheckOpen(shown) != nil {
		return err == nil, err
	}
	printApproval(os.Stderr, shown)
	for {
		d, answered := askDecision(ctx, shown)
		if !answered {
			return false, nil
		}
		_, err := s.Approvals.Decide(ctx, runs.Local("cli"), id, d)
		if errors.As(err, new(*sandbox.RequestError)) {
			note("%v", err)
			continue
		}
		if tooLate(err) {
			note("%v", err)
			return true, nil
		}
		return err == nil, err
	}
}

// tooLate says that a decision failed because the approval had been closed, or had expired.
func tooLate(err error) bool {
	return errors.Is(err, approval.ErrClosed) || errors.Is(err, approval.ErrExpired)
}

// askDecision takes whole words alone, so that no stray key approves.
func askDecision(ctx context.Context, a *approval.Approval) (d approval.Decision, answered bool) {
	d.Digest = a.Digest
	for {
		word, ok := askLine(ctx, "\nType approve, edit, refuse or later: ")
		switch d.Verdict = approval.Verdict(strings.ToLower(strings.TrimSpace(word))); {
		case !ok || d.Verdict == "later":
			return d, false
		case d.Verdict == approval.Approve:
			return d, true
		case d.Verdict == approval.Refuse:
			d.Reason, ok = askLine(ctx, "Reason: ")
			return d, ok
		case d.Verdict == approval.Edit:
			d.Action, ok = askEdit(ctx, a)
			return d, ok
		}
	}
}

func askEdit(ctx context.Context, a *approval.Approval) (action []byte, answered bool) {
	form := "JSON"
	if _, isText := approval.Text(a.Action); isText {
		form = "text"
	}
	fmt.Fprintf(os.Stderr, "Type the %s to approve in its place, then a line with only a full stop.\n", form)
	var lines []string
	for line, ok := askLine(ctx, ""); line != "."; line, ok = askLine(ctx, "") {
		if lines = append(lines, line); !ok {
			return nil, false
		}
	}
	return editOf(a, strings.Join(lines, "\n")), true
}

// askLine gives up at the end of input, and on Ctrl-C.
func askLine(ctx context.Context, prompt string) (line string, ok bool) {
	fmt.Fprint(os.Stderr, prompt)
	from := os.Stdin
	if keyboard, err := openKeyboard(); err == nil {
		defer keyboard.Close() // which ends the read, so that it takes no line that was meant for another
		from = keyboard
	}
	read := make(chan error, 1)
	var typed string
	go func() {
		var err error
		typed, err = bufio.NewReader(from).ReadString('\n') // a terminal gives a line to a read, so none is lost
		read <- err
	}()
	select {
	case err := <-read:
		if err == nil {
			return strings.TrimRight(typed, "\r\n"), true
		}
	case <-ctx.Done():
	}
	fmt.Fprintln(os.Stderr)
	return "", false
}
