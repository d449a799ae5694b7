//go:build linux

package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

func init() { suites["flow"] = workflows }

func workflows(b *bench) error {
	for name, source := range map[string]string{
		"chain-1": chain(1), "chain-1000": chain(1000), "loop-0": loop(0), "loop-1000": loop(1000), "loop-10000": loop(10000),
	} {
		if err := os.WriteFile(filepath.Join(b.dir, name), []byte(source), 0o600); err != nil {
			return err
		}
	}
	flow := func(name, want string) entrant { return b.process(name, want, b.binary, "flow", "run", name) }
	times, err := b.compare("glovebox flow run: a chain of set nodes", flow("chain-1", `"n": 1`), flow("chain-1000", `"n": 1000`))
	if err != nil {
		return err
	}
	fmt.Printf("per node, with loading and checkpoints: %.3f ms\n", ms(times[1]-times[0])/999)

	loops := []entrant{flow("loop-0", `"result": 0`), flow("loop-1000", `"result": 1000`), flow("loop-10000", `"result": 10000`)}
	if times, err = b.compare("glovebox flow run: a loop that adds each item to a variable", loops...); err != nil {
		return err
	}
	var sizes [3]int64
	for i, e := range loops {
		b.home = filepath.Join(b.dir, "home-"+e.name)
		err := e.run()
		info, missing := os.Stat(filepath.Join(b.home, "glovebox.db"))
		if err = errors.Join(err, missing); err != nil {
			return err
		}
		sizes[i] = info.Size()
	}
	fmt.Printf("10,000 items against 1,000: %.1f times the time, and %.1f times the database's size\n",
		ms(times[2])/ms(times[1]), float64(sizes[2])/float64(sizes[1]))
	fmt.Printf("the same, less an empty loop: %.1f times the time, and %.1f times the bytes (%d for 10,000)\n",
		ms(times[2]-times[0])/ms(times[1]-times[0]), float64(sizes[2]-sizes[0])/float64(sizes[1]-sizes[0]), sizes[2]-sizes[0])
	return nil
}

func chain(length int) string {
	nodes, edges := []string{`{"id": "0", "type": "set", "data": {"mappings": [{"key": "n", "value": 1}]}}`}, []string{}
	for i := 1; i < length; i++ {
		nodes = append(nodes, fmt.Sprintf(`{"id": "%d", "type": "set", "data": {"mappings": [{"key": "n", "value": "$input.n + 1"}]}}`, i))
		edges = append(edges, fmt.Sprintf(`{"source": "%d", "target": "%d"}`, i-1, i))
	}
	return fmt.Sprintf(`{"nodes": [%s], "edges": [%s]}`, strings.Join(nodes, ","), strings.Join(edges, ","))
}

func loop(items int) string {
	return fmt.Sprintf(`{"nodes": [
		{"id": "start", "type": "variable", "data": {"variableName": "rows", "variableValue": "$array()"}},
		{"id": "each", "type": "loop", "data": {"arrayExpression": "$range(0, %d)"}},
		{"id": "row", "type": "set", "data": {"mappings": [{"key": "name", "value": "Order $each.item"}]}},
		{"id": "add", "type": "variable", "data": {"variableName": "rows", "variableValue": "$vars.rows.add(row)"}},
		{"id": "count", "type": "output", "data": {"message": "$vars.rows.length"}}],
	"edges": [{"source": "start", "target": "each"}, {"source": "each", "target": "row", "sourceHandle": "loop"}, {"source": "row", "target": "add"},
		{"source": "add", "target": "each", "targetHandle": "loop"}, {"source": "each", "target": "count", "sourceHandle": "done"}]}`, items)
}
