package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// exactly accepts n arguments, and otherwise shows which the command takes.
func exactly(n int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch usage := cmd.Parent().CommandPath() + " " + cmd.Use; {
		case len(args) < n:
			return fmt.Errorf("an argument is missing; write: %s", usage)
		case len(args) > n:
			return fmt.Errorf("%q is one argument too many; write: %s", args[n], usage)
		}
		return nil
	}
}

// atLeast is exactly for a command that also takes more.
func atLeast(n int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error { return exactly(n)(cmd, args[:min(n, len(args))]) }
}

// explainFlag says what a flag takes, in place of the words of Go's parsers.
func explainFlag(cmd *cobra.Command, err error) error {
	invalid, ok := errors.AsType[*pflag.InvalidValueError](err)
	if !ok {
		return fmt.Errorf("%w; `%s --help` lists the flags", err, cmd.CommandPath())
	}
	flag := invalid.GetFlag()
	want := map[string]string{
		"duration": "a duration with its unit, such as 10s or 24h", "size": "a size, such as 512m or 2g",
		"float64": "a number, such as 0.5", "int": "a whole number", "uint16": "a whole number from 0 to 65535",
	}[flag.Value.Type()]
	if want == "" {
		return err
	}
	return fmt.Errorf("--%s: %q is not %s", flag.Name, invalid.GetValue(), want)
}
