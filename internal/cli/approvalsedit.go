package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/glovebox/glovebox/internal/service/approval"
)

var errNoEdit = errors.New("the edit is empty: give the new action with --text or --file; `glovebox approvals show ID --action` prints the present one")

type editFlags struct{ text, file, code string }

func (f *editFlags) register(cmd *cobra.Command) {
	cmd.Long = `Approve another action in its place: plain text for a text, and JSON for anything
else. It comes from a flag or from standard input, and is checked against the policy again.`
	cmd.Example = `  glovebox approvals edit ID --text 'Please hold this payment.'
  glovebox approvals show ID --action > action.json   # change it, then:
  glovebox approvals edit ID --file action.json`
	cmd.Flags().StringVar(&f.text, "text", "", "the new `action` itself")
	cmd.Flags().StringVar(&f.file, "file", "", "read the new action from this `path`")
	cmd.Flags().StringVar(&f.code, "code", "", "replace only the code, with the file at this `path`")
	cmd.MarkFlagsMutuallyExclusive("text", "file", "code")
}

func (f *editFlags) read(cmd *cobra.Command, a *approval.Approval) (json.RawMessage, error) {
	content, name := []byte(f.text), cmp.Or(f.file, f.code, "-")
	if !cmd.Flags().Changed("text") {
		if f.file+f.code == "" && isTerminal(os.Stdin) {
			return nil, errNoEdit
		}
		var err error
		if content, err = readFile(name, approval.MaxAction); err != nil {
			return nil, fmt.Errorf("read the edit: %w", err)
		} else if len(content) == 0 { // a forgotten flag must not approve an empty text
			return nil, errNoEdit
		}
	}
	if !utf8.Valid(content) || strings.ContainsRune(string(content), 0) {
		return nil, errors.New("the edit is not UTF-8 text; save it as UTF-8")
	}
	text := strings.ReplaceAll(strings.TrimPrefix(string(content), "\uFEFF"), "\r\n", "\n")
	if f.code == "" {
		return editOf(a, strings.TrimRight(text, "\n")), nil
	}
	var fields map[string]json.RawMessage
	if json.Unmarshal(a.Action, &fields) != nil || fields["code"] == nil {
		return nil, fmt.Errorf("--code: approval %s has no code to replace; use --text or --file", a.ID)
	}
	fields["code"], _ = json.Marshal(text)
	return json.Marshal(fields)
}

// editOf turns what a person wrote into an action like the approval's own.
func editOf(a *approval.Approval, text string) json.RawMessage {
	if _, isText := approval.Text(a.Action); !isText {
		return json.RawMessage(text)
	}
	quoted, _ := json.Marshal(text)
	return quoted
}
