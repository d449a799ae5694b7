// Package flow loads, checks and runs workflows.
//
// A run is a log of events in the store. machine folds that log into the run's
// state and touches nothing else, so resuming a run and showing its trace are
// both a replay. driver is the one writer: it runs what is ready and appends.
package flow

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode"

	"github.com/glovebox/glovebox/internal/automation/expr"
	"github.com/glovebox/glovebox/internal/automation/flow/node"
	"github.com/glovebox/glovebox/internal/jsonshape"
	"github.com/glovebox/glovebox/internal/record/store"
)

// The limits of a workflow file.
const (
	MaxFileSize = 8 << 20
	maxNodes    = 1000
	maxEdges    = 5000
	maxLabel    = 200
)

// Workflow is a file that has been checked and compiled.
type Workflow struct {
	// Name and Description are the file's own, and may be empty.
	Name, Description string

	alias    string // the file's "id", by which an imported execute node knows it
	source   []byte
	digest   string
	nodes    []*vertex
	byLabel  map[string]*vertex
	drawn    []Edge
	findings []Finding
}

// Source returns the file, byte for byte.
func (w *Workflow) Source() []byte { return w.source }

// vertex is a node in its place in the graph.
type vertex struct {
	*node.Node
	index           int
	id, label, kind string
	settings        *node.Settings
	position        *Position

	inactive, catches, answersEarly bool
	attempts                        int
	retryWait                       time.Duration

	// in and out leave out back edges, which are in back, on the loop's side.
	in, out, back []*edge
	// terminal says that the node's output is part of the run's.
	terminal bool
	// recovers marks the error flow, which runs only after a failure.
	recovers bool
	// gated and reviewed are those of node.Step.
	gated, reviewed bool
	// body is what a loop repeats, nested loops included, and notifies is a gate's
	// hitl branch. loop and notifier are the nearest node that lists this one there.
	body, notifies []*vertex
	loop, notifier *vertex
	ancestors      set
}

type edge struct {
	from, to *vertex
	handle   string
	// index is its place among the edges that are drawn.
	index int
}

// LoadError says why a file cannot run: where its JSON breaks, or which node is wrong.
type LoadError struct {
	Line, Column int
	// Node is a label, and NodeID the same node's id.
	Node, NodeID string
	Reason       string
}

func (e *LoadError) Error() string {
	switch {
	case e.Line > 0:
		return fmt.Sprintf("line %d, column %d: %s", e.Line, e.Column, e.Reason)
	case e.Node != "":
		return fmt.Sprintf("node %.80q: %s", e.Node, e.Reason)
	}
	return e.Reason
}

func badFile(format string, args ...any) error {
	return &LoadError{Reason: fmt.Sprintf(format, args...)}
}

func (v *vertex) bad(format string, args ...any) error {
	return &LoadError{Node: v.label, NodeID: v.id, Reason: fmt.Sprintf(format, args...)}
}

// Load reads a workflow file. Its errors are *LoadError.
func Load(source []byte) (*Workflow, error) {
	if err := jsonshape.CheckEncoding(source); err != nil {
		return nil, badFile("%v", err)
	}
	return loadStored(source)
}

// loadStored takes any encoding, as earlier releases did when they saved the file.
func loadStored(source []byte) (*Workflow, error) {
	top, err := decodeFile(source)
	if err != nil {
		return nil, err
	}
	w := &Workflow{source: source, digest: store.Digest(source), byLabel: map[string]*vertex{}}
	w.Name, w.Description, w.alias = textOf(top.Data, "name"), textOf(top.Data, "description"), textOf(top.Data, "id")
	nodes, edges := top.Objects("nodes"), top.Objects("edges")
	switch {
	case top.Err() != nil:
		return nil, badFile("%v", top.Err())
	case len(nodes) == 0:
		return nil, badFile(`the file has no "nodes"`)
	case len(nodes) > maxNodes || len(edges) > maxEdges:
		return nil, badFile("the file has %d nodes and %d edges; the limits are %d and %d", len(nodes), len(edges), maxNodes, maxEdges)
	}
	byID := map[string]*vertex{}
	for _, entry := range nodes {
		if err := w.addNode(entry, byID); err != nil {
			return nil, err
		}
	}
	if err := w.connect(edges, byID); err != nil {
		return nil, err
	}
	return w, nil
}

func decodeFile(source []byte) (*node.Settings, error) {
	if len(source) > MaxFileSize {
		return nil, badFile("the file is larger than %d MiB", MaxFileSize>>20)
	}
	document, err := expr.Decode(source)
	if broken, ok := errors.AsType[*expr.JSONError](err); ok {
		return nil, &LoadError{Line: broken.Line, Column: broken.Column, Reason: broken.Reason}
	}
	top, ok := document.(*expr.Object)
	if !ok {
		return nil, badFile(`the file must be a JSON object with "nodes" and "edges"`)
	}
	return &node.Settings{Data: top}, nil
}

// textOf reads a key that is a string, or an id written as a number.
func textOf(o *expr.Object, key string) string { return (&node.Settings{Data: o}).String(key, "") }

// member reads a key of v, which may be anything.
func member(v expr.Value, key string) expr.Value {
	o, _ := v.(*expr.Object)
	found, _ := o.Get(key)
	return found
}

func (w *Workflow) addNode(entry *expr.Object, byID map[string]*vertex) error {
	data, isObject := member(entry, "data").(*expr.Object)
	v := &vertex{index: len(w.nodes), id: textOf(entry, "id"), kind: textOf(entry, "type"), settings: &node.Settings{Data: data}}
	v.label = cmp.Or(textOf(data, "label"), v.id)
	switch {
	case v.id == "":
		return badFile(`node %d of the file has no "id"`, v.index+1)
	case len(v.label) > maxLabel || len(v.id) > maxLabel || strings.ContainsFunc(v.label+v.id, unicode.IsControl):
		return v.bad("a label or an id is one line of at most %d bytes", maxLabel)
	case !isObject && member(entry, "data") != nil:
		return v.bad(`"data" must be an object`)
	case member(entry, "requireApproval") != nil:
		return v.bad(`requireApproval belongs inside "data"`)
	case byID[v.id] != nil:
		return v.bad("its id %q is also that of node %q", v.id, byID[v.id].label)
	case v.kind != "sticky" && w.byLabel[v.label] != nil:
		return v.bad("the nodes with ids %q and %q have this same label; rename one", w.byLabel[v.label].id, v.id)
	}
	if v.index > 0 {
		v.settings.Parsed = w.nodes[v.index-1].settings.Parsed
	}
	if err := v.compile(); err != nil {
		return v.bad("%v", err)
	}
	if at, ok := member(entry, "position").(*expr.Object); ok {
		place := &node.Settings{Data: at}
		v.position = &Position{place.Number("x", 0, -1e7, 1e7), place.Number("y", 0, -1e7, 1e7)}
	}
	w.nodes, byID[v.id] = append(w.nodes, v), v
	// Editors give every note the same label, and nothing reads a note.
	if v.kind != "sticky" {
		w.byLabel[v.label] = v
	}
	return nil
}

func (v *vertex) compile() (err error) {
	s := v.settings
	v.inactive, v.attempts = s.Value("active") == false, 1
	v.catches = s.Bool("onErrorEnabled", false)
	v.answersEarly = v.kind == "output" && s.Bool("allowDownstream", false)
	if s.Bool("retryEnabled", false) {
		v.attempts = int(s.Number("retryMaxAttempts", 3, 0, 100))
		v.retryWait = time.Duration(s.Number("retryWaitSeconds", 5, 0, 86400) * float64(time.Second))
	}
	if v.Node, err = node.Compile(v.kind, s); err == nil && s.Value("hitlEnabled") == true && !v.Gate {
		return errors.New("hitlEnabled is for agents; use requireApproval")
	}
	return err
}
