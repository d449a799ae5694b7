package sandbox

import "github.com/glovebox/glovebox/internal/engine"

// RunnerOn returns a Runner and a standard policy whose sandboxes the given engine starts.
// That engine takes gVisor's place, which is the one that a Runner keeps as a value.
func RunnerOn(on engine.Engine, home string) (*Runner, Policy) {
	runner, policy := New(Config{Home: home}), Standard()
	runner.engines.gvisor, policy.Engine = on, GVisor
	return runner, policy
}

// Grace is how long an init gets to answer.
const Grace = usualGrace
