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

	"github.com/glovebox/glovebox/internal/automation/expr"
)

// Node is a compiled node. It is safe for concurrent use.
type Node struct {
	// Run returns the node's output. A refused node returns its output and
	// ErrRefused, and a pausing one returns what Step.ask or Step.sleep gave it.
	Run func(context.Context, *Step) (expr.Value, error)
	// Instant says that Run only computes, or pauses: it does not block, Save or
	// mark an effect. Such steps share checkpoints, and need no goroutine.
	Instant bool
	// Gate says that nothing leaves the node without a person's decision. Unless
	// it is set, requireApproval makes the scheduler ask before Run, showing the
	// value of each field; Step.eval then returns the approved values.
	Gate bool
	// Branches are the handles among which the "branch" key of the output chooses.
	Branches []string
	Wants    Wants

	// Reads lists each name that the node looks up, with the fixed keys after it.
	// Settings adds those of its fields.
	Reads [][]string
	// Review, which requireApproval sets, is run before Run. It gives the object
	// that becomes Step.Approved.
	Review func(*Step) (expr.Value, error)
}

// Wants is what a node needs and does, for `flow check`.
type Wants struct {
	Hosts, Packages, Credentials, Models, Workflows []string
	// Source is "code" or "a model" when that is what writes the node's output.
	Source string
	// Writes says that the node may change something outside.
	Writes bool
	// Method and Path are those of an http node's request, unless data chooses them.
	Method, Path string
}

func compilers() map[string]func(*Settings) *Node {
	return map[string]func(*Settings) *Node{
		"agent":            compileAgent,
		"approval":         compileApproval,
		"code":             compileCode,
		"condition":        compileCondition,
		"consoleLog":       compileConsoleLog,
		"cron":             compileCron,
		"errorHandler":     compileErrorHandler,
		"execute":          compileExecute,
		"http":             compileHTTP,
		"jsonOutputMapper": compileSet,
		"llm":              compileLLM,
		"loop":             compileLoop,
		"merge":            compileMerge,
		"output":           compileOutput,
		"set":              compileSet,
		"sticky":           compileSticky,
		"switch":           compileSwitch,
		"textInput":        compileTextInput,
		"throwError":       compileThrowError,
		"variable":         compileVariable,
		"wait":             compileWait,
	}
}

// Compile builds a node of the given type from the data object of its entry.
func Compile(kind string, s *Settings) (*Node, error) {
	compile, ok := compilers()[kind]
	if !ok {
		known := slices.Sorted(maps.Keys(compilers()))
		return nil, fmt.Errorf("unknown type %.60q; the types are %s", kind, strings.Join(known, ", "))
	}
	s.checkGateSpelling()
	n := compile(s)
	if s.err == nil && s.Bool("requireApproval", false) && !n.Gate {
		requireApproval(n, s)
	}
	if s.err != nil {
		return nil, s.err
	}
	n.Reads = append(n.Reads, s.reads...)
	return n, nil
}

// instant makes a node that only computes.
func instant(run func(*Step) (expr.Value, error)) *Node {
	return &Node{Instant: true, Run: func(_ context.Context, step *Step) (expr.Value, error) { return run(step) }}
}

// ErrRefused ends a node whose action a person refused.
var ErrRefused = errors.New("refused")

// FinalError is a failure that retryEnabled must not repeat.
type FinalError struct{ error }

// Final marks err as not to be retried, as when an action's outcome is unknown.
func Final(err error) error { return &FinalError{err} }

func (e *FinalError) Unwrap() error { return e.error }

// MaxValue is the size of the largest output of a node, as JSON.
const MaxValue = expr.MaxSize
