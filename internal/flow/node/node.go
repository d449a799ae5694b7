// Package node holds the node types of a workflow, a file each, and the
// contract between a node and the scheduler.
//
// A node is compiled once from its Settings and run once per Step. It keeps
// nothing between calls: what it needs after a pause or a crash, perhaps in
// another process, it saves through the Step.
package node

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/glovebox/glovebox/internal/flow/expr"
)

// Node is a compiled node. It is safe for concurrent use.
type Node struct {
	// Run returns the node's output. A refused node returns its output and
	// ErrRefused, and a pausing one returns what Step.Ask or Step.Sleep gave it.
	Run func(context.Context, *Step) (expr.Value, error)
	// Instant says that Run only computes, or pauses: it does not block, Save or
	// mark an Effect. Such steps share checkpoints, and need no goroutine.
	Instant bool
	// Gate says that nothing leaves the node without a person's decision. Unless
	// it is set, requireApproval makes the scheduler ask before Run, showing the
	// value of each of Fields; Step.Eval then returns the approved values.
	Gate  bool
	Wants Wants

	// Fields and Reads are collected by Settings. Reads lists each name that the
	// node looks up, with the fixed keys after it.
	Fields []*Field
	Reads  [][]string
}

// Wants is what a node needs and does, for `flow check`.
type Wants struct {
	Hosts, Packages, Credentials, Models, Workflows []string
	// Source is "code" or "a model" when that is what writes the node's output.
	Source string
	// Writes says that the node may change something outside.
	Writes bool
}

func compilers() map[string]func(*Settings) *Node {
	return map[string]func(*Settings) *Node{
		"sticky": compileSticky,
	}
}

// Compile builds a node of the given type from the data object of its entry.
func Compile(kind string, s *Settings) (*Node, error) {
	compile, ok := compilers()[kind]
	if !ok {
		known := slices.Sorted(maps.Keys(compilers()))
		return nil, fmt.Errorf("unknown type %.60q; the types are %s", kind, strings.Join(known, ", "))
	}
	n := compile(s)
	if s.err != nil {
		return nil, s.err
	}
	n.Fields, n.Reads = s.fields, append(n.Reads, s.reads...)
	return n, nil
}

// ErrRefused ends a node whose action a person refused.
var ErrRefused = errors.New("refused")

// FinalError is a failure that retryEnabled must not repeat.
type FinalError struct{ error }

// Final marks err as not to be retried, as when an action's outcome is unknown.
func Final(err error) error { return &FinalError{err} }

func (e *FinalError) Unwrap() error { return e.error }
