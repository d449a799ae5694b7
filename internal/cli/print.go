package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/glovebox/glovebox/internal/jsonshape"
	"github.com/glovebox/glovebox/internal/termsafe"
)

// printTable aligns rows of untrusted cells on stdout.
func printTable(rows [][]string) error {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = strings.ReplaceAll(termsafe.Line(cell), "\t", " ")
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	return table.Flush()
}

// when writes a time for a table, in the user's zone.
func when(t time.Time) string {
	if t.IsZero() {
		return "-"
	}
	return t.Local().Format(time.DateTime)
}

// note tells the user something, on one line of stderr.
func note(format string, args ...any) {
	fmt.Fprintln(os.Stderr, "glovebox:", termsafe.Line(fmt.Sprintf(format, args...)))
}

// shield returns a writer for untrusted output: raw into a pipe or a file, filtered onto a terminal.
func shield(file *os.File) (_ io.Writer, done func()) {
	if !isTerminal(file) {
		return file, func() {}
	}
	safe := termsafe.NewWriter(codeScreen{file})
	return safe, func() { safe.Close() }
}

// printJSON writes the one document that --json promises.
func printJSON(document any) error {
	out, done := shield(os.Stdout)
	defer done()
	if isTerminal(os.Stdout) {
		out = indenter{out}
	}
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(document)
}

// maxIndent bounds a layout, whose size grows with the square of the depth: code could return kilobytes that take gigabytes.
const maxIndent = 24

// indenter lays out each JSON document that is written to it, unless that is too deep.
type indenter struct{ to io.Writer }

func (w indenter) Write(document []byte) (int, error) {
	var indented bytes.Buffer
	if jsonshape.Deeper(document, maxIndent) || json.Indent(&indented, document, "", "  ") != nil {
		return w.to.Write(document)
	}
	_, err := indented.WriteTo(w.to)
	return len(document), err
}
