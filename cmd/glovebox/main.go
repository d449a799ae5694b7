// Command glovebox contains, approves and records code that an AI agent wrote.
package main

import (
	"os"

	"github.com/glovebox/glovebox/internal/cli"
)

func main() { os.Exit(cli.Main(os.Args[1:])) }
