//go:build linux

package main

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"
)

// entrant is one way of doing a job.
type entrant struct {
	name string
	run  func() error
	// before, if set, runs untimed ahead of each round.
	before func()
}

// command returns a command with a clean environment.
func (b *bench) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env = b.dir, []string{"GLOVEBOX_HOME=" + b.home, "HOME=" + b.dir, "LANG=C.UTF-8"}
	for _, name := range []string{"PATH", "DOCKER_HOST"} {
		if value, ok := os.LookupEnv(name); ok {
			cmd.Env = append(cmd.Env, name+"="+value)
		}
	}
	return cmd
}

// process times a command from start to exit. Its output must contain want.
func (b *bench) process(name, want, program string, args ...string) entrant {
	return entrant{name: name, run: func() error {
		output, err := b.command(program, args...).CombinedOutput()
		if err == nil && !strings.Contains(string(output), want) {
			err = fmt.Errorf("no %q in its output", want)
		}
		if err != nil {
			return fmt.Errorf("%w: %.500s", err, output)
		}
		return nil
	}}
}

// compare runs the entrants in turn, round after round, so that drift touches
// all alike. It prints each against the first, and returns the medians.
func (b *bench) compare(title string, entrants ...entrant) ([]time.Duration, error) {
	const warmUps = 2
	times := make([][]time.Duration, len(entrants))
	for round := range warmUps + b.rounds {
		for turn := range entrants {
			i := (round + turn) % len(entrants) // none always follows the same one's clean-up
			if entrants[i].before != nil {
				entrants[i].before()
			}
			start := time.Now()
			if err := entrants[i].run(); err != nil {
				return nil, fmt.Errorf("%s: %w", entrants[i].name, err)
			}
			if round >= warmUps {
				times[i] = append(times[i], time.Since(start))
			}
		}
	}
	fmt.Printf("\n%s\n%-44s %10s %10s %7s\n", title, "", "median ms", "p99 ms", "ratio")
	var medians []time.Duration
	for i, e := range entrants {
		medians = append(medians, percentile(times[i], 50))
		fmt.Printf("%-44s %10.2f %10.2f %7.2f\n", e.name, ms(medians[i]), ms(percentile(times[i], 99)), ms(medians[i])/ms(medians[0]))
	}
	return medians, nil
}

func percentile(times []time.Duration, p int) time.Duration {
	return slices.Sorted(slices.Values(times))[len(times)*p/100]
}

func ms(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

// installed says whether a peer is there, and prints a line when it is not.
func installed(program string) bool {
	_, err := exec.LookPath(program)
	if err != nil {
		fmt.Printf("%s is not installed, and is left out\n", program)
	}
	return err == nil
}

// startWorker starts a program that does its job once for each line of input, and then prints a line.
func startWorker(cmd *exec.Cmd) (send func() error, stop func(), _ error) {
	cmd.Stderr = os.Stderr
	in, err := cmd.StdinPipe()
	if err != nil {
		return nil, nil, err
	}
	out, err := cmd.StdoutPipe()
	if err != nil {
		return nil, nil, err
	}
	lines := bufio.NewReader(out)
	send = func() error {
		_, err := io.WriteString(in, "\n")
		if err == nil {
			_, err = lines.ReadString('\n')
		}
		return err
	}
	return send, func() { in.Close(); _ = cmd.Wait() }, cmd.Start()
}
