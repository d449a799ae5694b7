package flow

import (
	"encoding/json"
	"slices"

	"github.com/glovebox/glovebox/internal/automation/expr"
	"github.com/glovebox/glovebox/internal/automation/flow/node"
)

// Description is what a page needs to draw a workflow and to start it.
type Description struct {
	Name        string  `json:"name,omitempty"`
	Description string  `json:"description,omitempty"`
	Nodes       []Node  `json:"nodes"`
	Edges       []Edge  `json:"edges"`
	Inputs      []Input `json:"inputs"`
}

// Node is a node as its file has it.
type Node struct {
	ID       string    `json:"id"`
	Type     string    `json:"type"`
	Label    string    `json:"label"`
	Position *Position `json:"position,omitempty"`
	// Gate says that the node waits for a person.
	Gate bool `json:"gate,omitempty"`
	// Data holds the settings, among them a sticky note's text, colour and size.
	Data json.RawMessage `json:"data"`
}

// Position is a node's place on the canvas.
type Position struct {
	X float64 `json:"x"`
	Y float64 `json:"y"`
}

// Edge joins two nodes, by id.
type Edge struct {
	Source       string `json:"source"`
	Target       string `json:"target"`
	SourceHandle string `json:"source_handle,omitempty"`
	TargetHandle string `json:"target_handle,omitempty"`
}

// Input is a key of the body that starts a run.
type Input struct {
	Key     string          `json:"key"`
	Default json.RawMessage `json:"default,omitempty"`
}

// Describe returns the graph as it is drawn, and the inputs.
func (w *Workflow) Describe() Description {
	d := Description{Name: w.Name, Description: w.Description, Edges: append([]Edge{}, w.drawn...), Inputs: []Input{}}
	for _, v := range w.nodes {
		d.Nodes = append(d.Nodes, Node{v.id, v.kind, v.label, v.position, v.Gate, expr.Encode(v.settings.Data.Clone())})
		if v.kind != "textInput" || v.inactive {
			continue
		}
		for _, field := range node.Inputs(&node.Settings{Data: v.settings.Data}) {
			input := Input{Key: field.Key}
			if field.Default != nil {
				input.Default = expr.Encode(field.Default)
			}
			d.addInput(input)
		}
	}
	for _, v := range w.where(func(v *vertex) bool { return !v.inactive }) {
		for _, path := range v.Reads {
			if key := w.inputRead(v, path); key != "" {
				d.addInput(Input{Key: key})
			}
		}
	}
	return d
}

// maxInputs bounds the keys that are listed. A run takes any.
const maxInputs = 200

func (d *Description) addInput(input Input) {
	if len(d.Inputs) < maxInputs && !slices.ContainsFunc(d.Inputs, func(other Input) bool { return other.Key == input.Key }) {
		d.Inputs = append(d.Inputs, input)
	}
}

// inputRead returns the key of the run's input that a node reads by a path such as $In.body.amount, if that is what it reads.
func (w *Workflow) inputRead(v *vertex, path []string) string {
	onlyAfterInputs := len(v.in) > 0 && !slices.ContainsFunc(v.in, func(e *edge) bool { return e.from.kind != "textInput" })
	if named := w.byLabel[path[0]]; named != nil && named.kind == "textInput" {
		path = path[1:]
	} else if named != nil || !onlyAfterInputs || slices.Contains(builtinNames(), path[0]) {
		return ""
	}
	if len(path) > 1 && path[0] == "body" {
		return path[1]
	} else if len(path) == 0 || slices.Contains([]string{"body", "headers", "query"}, path[0]) {
		return ""
	}
	return path[0]
}

// builtinNames are those that an expression can read whatever a node's parents give.
func builtinNames() []string {
	return []string{"input", "vars", "global", "now", "credentials", "executionId", "workflowName", "workflowDescription", "item", "index", "error"}
}
